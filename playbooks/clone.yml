---
- name: Copy one host's environment to the others
  hosts: all
  gather_facts: false
  tasks:
    - name: Capture and install
      block:
        - name: Find a usable Python
          gpufleet.stack.host_python:
          register: __clone_host_python

        - name: Clone
          ansible.builtin.import_role:
            name: gpufleet.stack.clone
      always:
        - name: Summary
          gpufleet.stack.clone_summary:
          run_once: true  # noqa: run-once[task]
