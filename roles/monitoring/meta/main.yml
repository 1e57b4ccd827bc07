---
galaxy_info:
  author: The gpufleet.stack maintainers
  description: Run the health rules for node-exporter and Slurm, and write gres.conf
  license: GPL-3.0-or-later
  min_ansible_version: "2.21"
