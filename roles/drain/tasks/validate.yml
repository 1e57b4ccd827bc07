---
# The first task of the roles upgrade and rollback.
- name: Check the drain settings
  gpufleet.stack.stack_rollout:
    stage: start
