---
- name: Change an environment
  hosts: all
  gather_facts: false
  environment:
    CONDA_OVERRIDE_CUDA: "{{ cuda | default('') }}"
  tasks:
    - name: Install the packages
      ansible.builtin.command:
        argv: "{{ [root ~ '/bin/micromamba', 'install', '-y', '-c', channel, '-p', root ~ '/envs/main'] + envs.main }}"
      register: install
      changed_when: "'All requested packages already installed' not in install.stdout"
