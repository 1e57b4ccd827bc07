---
- name: Return hosts to their previous verified stack
  hosts: all
  gather_facts: false
  tasks:
    - name: Roll back
      ansible.builtin.import_role:
        name: gpufleet.stack.rollback
        rolespec_validate: false  # its operations validate the same variables

    - name: Summarize
      ansible.builtin.import_tasks: tasks/rollout_summary.yml
