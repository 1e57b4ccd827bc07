---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Install DCGM and its exporter, on loopback only
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
