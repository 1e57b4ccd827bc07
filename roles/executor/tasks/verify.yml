---
# Unlike a fact, a registered variable is set after a failure too.
- name: Run the checks
  gpufleet.stack.stack_apply:
    title: Run the checks
  register:  # noqa: var-naming[no-role-prefix]
    stack_verified: _task.result | gpufleet.stack._verification
