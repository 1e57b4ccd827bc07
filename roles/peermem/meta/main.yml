---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Load nvidia-peermem for GPUDirect RDMA, now and at each boot
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
