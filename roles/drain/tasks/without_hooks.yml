---
- name: Wait until the GPUs are idle
  gpufleet.stack.stack_rollout:
    stage: drain_without_hooks
