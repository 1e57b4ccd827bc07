---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Install and verify IBM's Watson Machine Learning Community Edition
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
