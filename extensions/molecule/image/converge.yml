---
- name: Make the image
  ansible.builtin.import_playbook: gpufleet.stack.image
