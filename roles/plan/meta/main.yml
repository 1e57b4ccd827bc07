---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Compute each host's plan from its profile and facts
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
