---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: "[INTERNAL] Run one task for each pending operation"
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
