---
- name: Inspect the host
  gpufleet.stack.stack_inspect:
    roles: [envs]
    plan: "{{ 'reuse' if envs_list | default(none) is none else 'optional' }}"

- name: Apply the pending operations
  ansible.builtin.import_role:
    name: gpufleet.stack.executor
