---
- name: Load the bundle
  ansible.builtin.import_role:
    name: gpufleet.stack.executor
    tasks_from: load_bundle

- name: Inspect the host
  gpufleet.stack.stack_inspect:
    plan: reuse
  register: __provision_inspection

- name: End the play for a host that has no Python in check mode
  ansible.builtin.meta: end_host
  when: __provision_inspection.interpreter | default('') is none

- name: Apply the pending operations
  ansible.builtin.import_role:
    name: gpufleet.stack.executor

- name: Verify
  ansible.builtin.import_role:
    name: gpufleet.stack.executor
    tasks_from: verify
