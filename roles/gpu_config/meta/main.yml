---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Set the MIG layouts, power limits and clocks of the GPUs, now and at each boot
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
