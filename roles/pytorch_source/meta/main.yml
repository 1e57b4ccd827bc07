---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Compile PyTorch once for the fleet, install it into an environment and verify it
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
