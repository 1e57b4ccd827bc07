---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Write an air-gap bundle for the play's hosts
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
