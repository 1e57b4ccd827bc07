---
# NCCL releases. A bare 2 stands for the newest that is published for the chosen CUDA.
"2": {cuda: "8.0.."}
"2.1": {cuda: "8.0..9.1"}
"2.2": {cuda: "8.0..9.2"}
"2.3": {cuda: "8.0..10.0"}
"2.4": {cuda: "9.0..10.1"}
"2.5": {cuda: "9.0..10.2"}
"2.6": {cuda: "10.0..10.2"}
"2.7": {cuda: "10.1..11.1"}
