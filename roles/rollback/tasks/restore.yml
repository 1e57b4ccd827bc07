---
# For a drained host. The caller's __rollback has the target stack `to`, and after a failed upgrade its `cause`.
- name: Restore the environments
  gpufleet.stack.stack_rollout:
    stage: restore
    to: "{{ __rollback.to }}"
    cause: "{{ __rollback.cause | default(omit) }}"

- name: Apply the earlier plan's pending operations
  ansible.builtin.import_role:
    name: gpufleet.stack.executor

- name: Run the earlier stack's checks
  gpufleet.stack.stack_rollout:
    stage: verify_rollback
    to: "{{ __rollback.to }}"
    cause: "{{ __rollback.cause | default(omit) }}"
