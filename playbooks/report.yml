---
- name: Read the hosts
  hosts: all
  gather_facts: false
  check_mode: true
  ignore_unreachable: true  # such a host is in the report too
  tasks:
    - name: Contact no host for a merge
      ansible.builtin.meta: end_play
      when: stack_report_merge | default(none) is truthy

    - name: Use saved facts
      ansible.builtin.import_tasks: tasks/end_play_if_saved.yml

    - name: Find a usable Python
      gpufleet.stack.host_python:
      register: __report_python
      changed_when: false
      failed_when: false
      when: not stack_saved_facts | default(false) | bool

    - name: Compare the host with its plan
      gpufleet.stack.host_report:
      register: __report_host
      failed_when: false
      when: __report_python.interpreter | default(none) is not none

- name: Report on the fleet
  hosts: all
  gather_facts: false
  check_mode: true
  tasks:
    - name: Summary
      gpufleet.stack.fleet_report:
        results: [__report_python, __report_host]
        saved_facts: true
        merge: "{{ stack_report_merge | default(omit) }}"
        dest: "{{ stack_report_dir | default(omit) }}"
        query: "{{ stack_report_query | default(omit) }}"
      run_once: true  # noqa: run-once[task]
