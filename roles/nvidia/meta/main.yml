---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Apply the plan's whole NVIDIA layer
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
