---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Give hosts a copy of one host's conda environment
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
