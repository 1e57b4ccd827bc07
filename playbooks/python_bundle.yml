---
- name: Write a bundle with the private Python, for hosts in an air gap that have no usable Python
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Fetch and write it
      ansible.builtin.import_role:
        name: gpufleet.stack.bundle
        tasks_from: python

    - name: Summary
      gpufleet.stack.stack_summary:
        message: "{{ __bundle_written.summary | default(omit) }}"
