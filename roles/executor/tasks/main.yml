---
- name: List the pending operations
  ansible.builtin.include_tasks: operation.yml
  loop: "{{ query('gpufleet.stack._schedule', __stack_schedule) if __stack_tasks else [] }}"
  loop_control:
    loop_var: __executor_title
