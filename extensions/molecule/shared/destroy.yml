---
- name: Remove the hosts and servers
  ansible.builtin.import_playbook: step.yml
  vars:
    lab_step: destroy
