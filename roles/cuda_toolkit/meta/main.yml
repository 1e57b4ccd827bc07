---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Install a CUDA toolkit, with cuDNN and NCCL
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
