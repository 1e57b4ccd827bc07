---
- name: Inspect the host
  gpufleet.stack.stack_inspect:
    roles: [verify]
    plan: "{{ 'reuse' if verify_checks | default(none) is none else 'optional' }}"

- name: Verify
  ansible.builtin.import_role:
    name: gpufleet.stack.executor
    tasks_from: verify
