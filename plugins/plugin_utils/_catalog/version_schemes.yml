---
# YAML reads an unquoted 2.10 as the float 2.1. For each product, these are the releases that lose a zero in that way:
# the rows of its `table`, and the versions that match its `pattern`. A product with neither has none.
bazel: {pattern: '0\.[12]0'}
conda: {pattern: '\d+\.10|0\.20'}  # conda and Anaconda number their releases by month; micromamba had a 0.20
container: {pattern: '1\.[1-3]0'}
cuda: {table: cuda}
cudnn: {pattern: '(9|\d\d)\.[1-9]0'}
driver: {pattern: '\d+\.[12]?\d0'}
gcc: {}
h2o: {}  # its versions have four numbers
nccl: {pattern: '2\.[1-9]0'}
python: {table: python}
pytorch: {table: pytorch}
r: {}
snapml: {pattern: '1\.[12]0'}
tensorflow: {table: tensorflow}
wmlce: {}
