---
- name: Lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run tests/lab/scenario.py {{ lab_step }}
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, lab.scenario, "{{ lab_step }}"]
      changed_when: lab_step in ['create', 'destroy']
