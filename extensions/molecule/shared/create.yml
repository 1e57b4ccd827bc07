---
- name: Start the hosts and run the scenario's fixtures
  ansible.builtin.import_playbook: step.yml
  vars:
    lab_step: create
