---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Install the plan's Hugging Face models
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
