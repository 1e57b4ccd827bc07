---
- name: Roll releases out and back
  hosts: all
  gather_facts: false
  any_errors_fatal: true
  vars:
    untouched: ["1.0"]
    at_1: ["1.0", drain, resume 1.0]
    at_2: ["2.0", drain, resume 2.0]
  tasks:
    - name: Check mode changes nothing and runs no hook
      ansible.builtin.import_tasks: tasks/step.yml
      vars:
        step:
          playbook: gpufleet.stack.upgrade
          vars: {stack_packages: [app=2]}
          flags: [--check, --diff]
          fails: false
          output: [+app 2.0]
          expected: {gpu1: "{{ untouched }}", gpu2: "{{ untouched }}", gpu3: "{{ untouched }}", gpu4: "{{ untouched }}"}

    - name: A bad release stops at the first idle host, and is rolled back
      ansible.builtin.import_tasks: tasks/step.yml
      vars:
        step:
          playbook: gpufleet.stack.upgrade
          vars: {stack_packages: [app=3], stack_busy: skip}
          fails: true
          output: ["skipped, since jobs are running", illegal instruction, "gpu[3:4]"]
          expected: {gpu1: "{{ untouched }}", gpu2: "{{ at_1 }}", gpu3: "{{ untouched }}", gpu4: "{{ untouched }}"}

    - name: The canary waits for its job, one host fails, its batch finishes and the next does not start
      ansible.builtin.import_tasks: tasks/step.yml
      vars:
        step:
          playbook: gpufleet.stack.upgrade
          vars: {stack_packages: [app=2]}
          fails: true
          output: ["FAILED, and was rolled back", not reached]
          expected: {gpu1: "{{ at_2 }}", gpu2: "{{ at_1 }}", gpu3: "{{ at_2 }}", gpu4: "{{ untouched }}"}

    - name: Delete the hosts' caches
      ansible.builtin.file:
        path: ~/.cache/gpufleet
        state: absent

    - name: Rollback needs no store and no mirror, and moves only the hosts that took the release
      ansible.builtin.import_tasks: tasks/step.yml
      vars:
        step:
          playbook: gpufleet.stack.rollback
          vars: {stack_store: "{{ lab_directory }}/empty", stack_offline: true}
          fails: false
          output: [rolled back, unchanged]
          expected: {gpu1: "{{ at_1 }}", gpu2: "{{ untouched }}", gpu3: "{{ at_1 }}", gpu4: "{{ untouched }}"}

    - name: A good release reaches every host
      ansible.builtin.import_tasks: tasks/step.yml
      vars:
        at_4: ["4.0", drain, resume 4.0]
        step:
          playbook: gpufleet.stack.upgrade
          vars: {stack_packages: [app=4]}
          fails: false
          output: ["gpu[1:4]"]
          expected: {gpu1: "{{ at_4 }}", gpu2: "{{ at_4 }}", gpu3: "{{ at_4 }}", gpu4: "{{ at_4 }}"}

    - name: A second run disturbs no host
      ansible.builtin.import_tasks: tasks/step.yml
      vars:
        step:
          playbook: gpufleet.stack.upgrade
          vars: {stack_packages: [app=4]}
          fails: false
          output: ["gpu[1:4]", up to date]
          expected: {gpu1: ["4.0"], gpu2: ["4.0"], gpu3: ["4.0"], gpu4: ["4.0"]}
