---
rollback_to: "{{ stack_rollback_to | default('auto') }}"
