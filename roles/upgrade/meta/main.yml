---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Apply a host's plan between drain and resume, and roll the host back if that fails
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
