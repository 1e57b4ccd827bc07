---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Bring each host to its planned stack, and verify it
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
