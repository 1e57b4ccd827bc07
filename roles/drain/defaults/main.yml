---
drain_hook: "{{ stack_drain | default('', true) }}"
drain_resume_hook: "{{ stack_resume | default('', true) }}"
drain_busy: "{{ stack_busy | default('wait') }}"
drain_timeout: "{{ stack_busy_timeout | default(3600) }}"
