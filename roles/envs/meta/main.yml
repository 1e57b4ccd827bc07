---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Install the conda environments of a profile
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
