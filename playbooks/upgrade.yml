---
- name: Plan for every host before any changes
  hosts: all
  gather_facts: false
  tasks:
    - name: Prepare
      ansible.builtin.import_role:
        name: gpufleet.stack.upgrade
        tasks_from: prepare

# A busy host is no canary, so this play takes one host after another until enough of them are upgraded.
- name: Upgrade a canary
  hosts: "{{ lookup('gpufleet.stack._rollout', 'hosts') }}"
  gather_facts: false
  serial: 1
  tasks:
    - name: Select the canary
      ansible.builtin.include_role: &selected_tasks
        name: gpufleet.stack.upgrade
        tasks_from: "{{ __upgrade_tasks }}"
      loop: "{{ query('gpufleet.stack._rollout', 'tasks', canary_count=stack_canaries | default(1) | int) }}"
      loop_control:
        loop_var: __upgrade_tasks

- name: Upgrade a batch
  hosts: "{{ lookup('gpufleet.stack._rollout', 'hosts') }}"
  gather_facts: false
  serial: "{{ hostvars[groups.all[0]].stack_batch | default('25%') }}"  # a play's keywords cannot see the inventory
  tasks:
    - name: Select the hosts to upgrade
      ansible.builtin.include_role: *selected_tasks
      loop: "{{ query('gpufleet.stack._rollout', 'tasks') }}"
      loop_control:
        loop_var: __upgrade_tasks

- name: Report on the upgrade
  hosts: all
  gather_facts: false
  tasks:
    - name: Summarize
      ansible.builtin.import_tasks: tasks/rollout_summary.yml
