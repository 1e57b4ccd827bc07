---
# The tasks of the roles tensorflow_source and pytorch_source: one framework, with no other layer of the stack.
- name: Inspect the host
  gpufleet.stack.stack_inspect:
    roles: [source_build, envs, verify]
    plan: new
    overrides: "{{ __source_build_overrides | combine({'driver': 'none'}) }}"

- name: Apply the pending operations
  ansible.builtin.import_role:
    name: gpufleet.stack.executor

- name: Verify
  ansible.builtin.import_role:
    name: gpufleet.stack.executor
    tasks_from: verify
