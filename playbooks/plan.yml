---
# Only the first play runs a task on every host, so that planning from saved facts is quick for any number of hosts.
- name: Read the hosts
  hosts: all
  gather_facts: false
  check_mode: true
  tasks:
    - name: Use saved facts
      ansible.builtin.import_tasks: tasks/end_play_if_saved.yml

    - name: Read the facts and the installed packages
      gpufleet.stack.stack_read_host:
      register: __plan_host
      failed_when: false  # the summary has the error
      when: not stack_saved_facts | default(false) | bool

- name: Plan
  hosts: all
  gather_facts: false
  check_mode: true
  tasks:
    - name: Plan and solve
      gpufleet.stack.stack_preview:
        result: __plan_host
        group: gpufleet_plan_summary
      register: __plan
      run_once: true  # noqa: run-once[task]

- name: Show what site.yml would change
  hosts: gpufleet_plan_summary  # the hosts without a plan, and one other
  gather_facts: false
  check_mode: true
  tasks:
    - name: Show the result
      block:
        - name: Fail the hosts without a plan
          ansible.builtin.fail:
            msg: There is no plan for this host; the summary says why.
          when: inventory_hostname in __plan.failed_hosts
      always:
        - name: Summary
          gpufleet.stack.stack_summary:
            message: "{{ __plan.summary }}"
          run_once: true  # noqa: run-once[task]
