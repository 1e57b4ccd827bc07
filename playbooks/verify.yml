---
- name: Verify the fleet
  hosts: all
  gather_facts: false
  tasks:
    - name: Verify
      block:
        - name: Inspect the host
          gpufleet.stack.stack_inspect:
            roles: [verify]
            plan: new

        - name: Verify
          ansible.builtin.import_role:
            name: gpufleet.stack.executor
            tasks_from: verify
      always:
        - name: Summary
          gpufleet.stack.stack_summary:
          run_once: true  # noqa: run-once[task]
