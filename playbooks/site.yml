---
- name: Provision the fleet
  hosts: all
  gather_facts: false
  tags: always  # --tags and --skip-tags select layers, and the inspection applies them
  tasks:
    - name: Provision
      block:
        - name: Load the bundle
          ansible.builtin.import_role:
            name: gpufleet.stack.executor
            tasks_from: load_bundle

        - name: Inspect the host
          gpufleet.stack.stack_inspect:
            plan: new
            ignore_always_tag: true

        - name: Apply the pending operations
          ansible.builtin.import_role:
            name: gpufleet.stack.executor

        - name: Verify
          ansible.builtin.import_role:
            name: gpufleet.stack.executor
            tasks_from: verify
      always:
        - name: Summary
          gpufleet.stack.stack_summary:
          run_once: true  # noqa: run-once[task]
