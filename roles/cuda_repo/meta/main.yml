---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Add NVIDIA's CUDA repository
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
