---
- name: Verify as a user would
  ansible.builtin.import_playbook: gpufleet.stack.verify

- name: Check the selected version
  hosts: all
  gather_facts: false
  tasks:
    - name: The environment has the newest Python that this host can run
      ansible.builtin.assert:
        that:
          - ansible_facts.gpu.machine == 'ppc64le'
          - stack_verified.checks[0].summary is search('/envs/.base.gpufleet/.*/bin/python is Python 3.11.2 on ppc64le')
