---
- name: Set up the store's server and the relays
  hosts: all
  gather_facts: false
  tasks:
    - name: Set up
      ansible.builtin.import_role:
        name: gpufleet.stack.relays
        rolespec_validate: false  # each task validates the variables
