---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Take a host out of service and wait for its jobs
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
