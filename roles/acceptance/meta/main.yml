---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Measure the idle GPUs and the network, and report slow or faulty hardware
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
