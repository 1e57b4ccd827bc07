---
- name: Install the distribution's driver
  hosts: all
  gather_facts: false
  roles:
    - role: gpufleet.stack.nvidia_driver
      nvidia_driver_source: distribution
      nvidia_driver_version: "535"
