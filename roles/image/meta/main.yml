---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Turn each host's profile into a verified container image
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
