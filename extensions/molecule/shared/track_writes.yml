---
- name: Note the time on each host
  ansible.builtin.import_playbook: step.yml
  vars:
    lab_step: track_writes
