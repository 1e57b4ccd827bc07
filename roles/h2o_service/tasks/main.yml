---
- name: Inspect the host
  gpufleet.stack.stack_inspect:
    roles: [h2o_service]

- name: Apply the pending operations
  ansible.builtin.import_role:
    name: gpufleet.stack.executor
