---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Set up nginx as the store's server and as caching relays
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
