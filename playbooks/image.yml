---
- name: Build a container image of each host's profile
  hosts: all
  gather_facts: false
  tasks:
    - name: Build the images
      block:
        - name: Build and verify
          ansible.builtin.import_role:
            name: gpufleet.stack.image
            rolespec_validate: false  # the module validates the same variables
      always:
        - name: Summary
          gpufleet.stack.stack_summary:
          run_once: true  # noqa: run-once[task]
