---
- name: Provision release 1
  ansible.builtin.import_playbook: gpufleet.stack.site
