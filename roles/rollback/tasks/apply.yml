---
- name: Wait for the jobs
  ansible.builtin.import_role:
    name: gpufleet.stack.drain
    tasks_from: without_hooks

- name: Restore the stack
  ansible.builtin.import_tasks: restore.yml
  vars:
    __rollback: {to: "{{ __rollback_to }}"}
  when: drain_jobs | length == 0
