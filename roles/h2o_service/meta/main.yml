---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Run H2O under systemd, alone or as a cluster
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
