---
- name: Write one file with all that the fleet's plans need
  hosts: all
  gather_facts: false
  tasks:
    - name: Create the bundle
      block:
        - name: Fetch and write it
          ansible.builtin.import_role:
            name: gpufleet.stack.bundle
      always:
        - name: Summary
          gpufleet.stack.stack_summary:
            message: "{{ __bundle_written.summary | default(omit) }}"
          run_once: true  # noqa: run-once[task]
