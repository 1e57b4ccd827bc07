---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Compile the frameworks that a host's plan takes from source
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
