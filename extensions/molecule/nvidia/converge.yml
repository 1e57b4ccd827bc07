---
- name: Apply the NVIDIA layer as site.yml does
  hosts: all
  gather_facts: false
  roles:
    - gpufleet.stack.plan
    - gpufleet.stack.nvidia
