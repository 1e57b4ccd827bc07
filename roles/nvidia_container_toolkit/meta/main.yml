---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Give containers the host's GPUs
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
