---
- name: Assert that nothing was written since track_writes.yml
  ansible.builtin.import_playbook: step.yml
  vars:
    lab_step: assert_no_writes
