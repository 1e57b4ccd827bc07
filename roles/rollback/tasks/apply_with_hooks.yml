---
- name: Drain
  ansible.builtin.import_role:
    name: gpufleet.stack.drain
    rolespec_validate: false

- name: Restore the stack
  ansible.builtin.import_tasks: restore.yml
  vars:
    __rollback: {to: "{{ __rollback_to }}"}
  when: drain_jobs | length == 0

- name: Resume
  ansible.builtin.import_role:
    name: gpufleet.stack.drain
    tasks_from: resume
  when: ansible_facts.stack_outcome.state == 'rolled_back'
