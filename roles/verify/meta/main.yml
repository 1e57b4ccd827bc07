---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Run a stack's checks on each host
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
