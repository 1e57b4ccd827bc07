---
# The default inventory: this machine, as the user who runs Ansible.
all:
  hosts:
    localhost:
      ansible_connection: local
      ansible_python_interpreter: "{{ ansible_playbook_python }}"
