---
- name: Drain, upgrade and resume
  block:
    - name: Drain
      ansible.builtin.import_role:
        name: gpufleet.stack.drain
        rolespec_validate: false

    - name: Upgrade
      ansible.builtin.import_tasks: install.yml

    - name: Resume
      ansible.builtin.import_role:
        name: gpufleet.stack.drain
        tasks_from: resume
      when: ansible_facts.stack_outcome.state in ['upgraded', 'put_back']
  rescue:
    - name: Record the failure
      gpufleet.stack.stack_rollout:
        stage: fail
        cause: "{{ ansible_failed_result }}"
