---
- name: "{{ __executor_title }}"
  gpufleet.stack.stack_apply:
    title: "{{ __executor_title }}"
  become: "{{ __stack_tasks[__executor_title].become | default(omit) }}"
  delegate_to: "{{ __stack_tasks[__executor_title].delegate_to | default(omit) }}"
  when: __executor_title in __stack_tasks
