---
# IBM's PowerAI (4.0, then 1.5.x) and WML CE (1.6 on). `host_cuda` marks those that use the host's toolkit, cuDNN and NCCL.
"4.0":
  host_cuda: true
  python: "2.7"
  cuda: "8.0"
  cudnn: "6"
  tensorflow: "1.1"
  pytorch: ""
"1.5.3":
  host_cuda: true
  python: "2.7, 3.6"
  cuda: "9.2"
  cudnn: "7.2..7"
  nccl: "2.2..2"
  tensorflow: "1.10"
  pytorch: "0.4"
"1.5.4":
  host_cuda: true
  python: "2.7, 3.6"
  cuda: "10.0"
  cudnn: "7.3..7"
  nccl: "2.3..2"
  tensorflow: "1.12"
  pytorch: "1.0"
"1.6.0":
  python: "2.7, 3.6"
  cuda: "10.1"
  cudnn: "7.5"
  nccl: "2.4"
  tensorflow: "1.13"
  pytorch: "1.0"
"1.6.1":
  python: "2.7, 3.6"
  cuda: "10.1"
  cudnn: "7.5"
  nccl: "2.4"
  tensorflow: "1.14"
  pytorch: "1.1"
"1.6.2":
  python: "3.6..3.7"
  cuda: "10.1"
  cudnn: "7.6"
  nccl: "2.4"
  tensorflow: "1.15"
  pytorch: "1.2"
  tested: {python: "3.6"}
"1.7.0":
  preferred: true
  python: "3.6..3.7"
  cuda: "10.2"
  cudnn: "7.6"
  nccl: "2.5"
  tensorflow: "2.1"
  pytorch: "1.3"
