---
- name: Set up the relays
  ansible.builtin.import_playbook: gpufleet.stack.relays

- name: Provision the fleet
  ansible.builtin.import_playbook: gpufleet.stack.site
