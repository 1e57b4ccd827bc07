---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Install H2O's jar and its R and Python clients, all of one version
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
