---
- name: Wait and upgrade
  block:
    - name: Wait for the jobs
      ansible.builtin.import_role:
        name: gpufleet.stack.drain
        tasks_from: without_hooks

    - name: Upgrade
      ansible.builtin.import_tasks: install.yml
  rescue:
    - name: Record the failure
      gpufleet.stack.stack_rollout:
        stage: fail
        cause: "{{ ansible_failed_result }}"
