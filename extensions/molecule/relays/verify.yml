---
- name: Measure the transfers, and inject faults
  hosts: server
  gather_facts: false
  tasks:
    - name: Run check_transfers.py
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", "{{ playbook_dir }}/check_transfers.py", "{{ lab_directory }}"]
      delegate_to: localhost
      register: checks
      changed_when: true

    - name: Show what was measured
      ansible.builtin.debug:
        var: checks.stdout_lines
