---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Install Snap ML, and verify it against scikit-learn
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
