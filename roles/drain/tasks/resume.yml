---
- name: Resume
  when: drain_resume_hook | length > 0 and not ansible_check_mode
  block:
    - name: Run the resume hook
      ansible.builtin.include_tasks: "{{ drain_resume_hook }}"

    - name: Delete the drain marker
      gpufleet.stack.stack_rollout:
        stage: resume
