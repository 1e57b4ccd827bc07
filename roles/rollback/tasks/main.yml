---
- name: Prepare
  block:
    - name: Validate the settings
      ansible.builtin.import_role:
        name: gpufleet.stack.drain
        tasks_from: validate

    - name: Plan the rollback
      gpufleet.stack.stack_rollout:
        stage: prepare_rollback
  rescue:
    - name: Record the failure
      gpufleet.stack.stack_rollout:
        stage: reject
        cause: "{{ ansible_failed_result }}"

- name: Roll back
  block:
    - name: Select the hosts to roll back
      ansible.builtin.include_tasks: "{{ __rollout_tasks }}"
      when: ansible_facts.stack_outcome.state == 'waiting'
  rescue:
    - name: Record the failure
      gpufleet.stack.stack_rollout:
        stage: fail
        cause: "{{ ansible_failed_result }}"
