---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Install IBM PowerAI 1.5 or 4.0 from its local-repository package
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
