---
- name: Apply the plan, or roll back
  when: drain_jobs | length == 0
  block:
    - name: Inspect the host  # again, since jobs and earlier hosts have run in the meantime
      gpufleet.stack.stack_inspect:
        plan: reuse

    - name: Apply the pending operations
      ansible.builtin.import_role:
        name: gpufleet.stack.executor

    - name: Run the checks
      gpufleet.stack.stack_rollout:
        stage: verify_upgrade
      register:  # noqa: var-naming[no-role-prefix]
        stack_verified: _task.result | gpufleet.stack._verification
  rescue:
    - name: Roll back
      ansible.builtin.import_role:
        name: gpufleet.stack.rollback
        tasks_from: restore
      vars:
        __rollback: {to: last, cause: "{{ ansible_failed_result }}"}
