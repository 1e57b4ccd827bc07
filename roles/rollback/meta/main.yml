---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Return a host to its previous verified stack
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
