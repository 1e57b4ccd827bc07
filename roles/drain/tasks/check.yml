---
- name: Check the drain settings
  gpufleet.stack.stack_rollout:
    stage: check_drain
