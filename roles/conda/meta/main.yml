---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Install conda, with its settings and shell activation
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
