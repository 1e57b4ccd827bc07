---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Give the plan's environments modulefiles, Jupyter kernels and activation by name
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
