---
- name: Remove what gpufleet.stack created
  hosts: all
  gather_facts: false
  tasks:
    - name: Uninstall
      block:
        - name: Remove the stack
          gpufleet.stack.stack_uninstall:
          register: __uninstall

        # A task of its own, since hosts that share stack_root run the previous one on the same Python.
        - name: Remove the private Python
          gpufleet.stack.stack_uninstall:
            stage: remove_python
            python_paths: "{{ __uninstall.python_paths }}"
          when: __uninstall.python_paths | length > 0
      always:
        - name: Summary
          gpufleet.stack.stack_uninstall:
            stage: summarize
            result: __uninstall
          run_once: true  # noqa: run-once[task]
