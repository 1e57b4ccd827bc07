---
# The profiles pytorch and tensorflow from the real conda-forge, as CPU builds. 1.14 tests the check's old API.
platforms:
  - name: pytorch
    user: user
    vars: {stack_profile: pytorch}
  - name: tensorflow
    user: user
    vars: {stack_profile: tensorflow}
  - name: tensorflow1
    user: user
    vars: {stack_profile: tensorflow, stack_tensorflow: "1.14", stack_packages: [numpy]}
scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]
