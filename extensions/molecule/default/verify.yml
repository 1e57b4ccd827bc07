---
- name: Verify as a user would
  ansible.builtin.import_playbook: gpufleet.stack.verify

- name: Use the stack from a login shell, without the collection
  hosts: all
  gather_facts: false
  vars:
    ansible_become: false  # so on `shared`, another user than the one who installed it
  tasks:
    - name: Read the routes
      ansible.builtin.command: awk 'NR > 1 { print $3 }' /proc/net/route
      register: gateways
      changed_when: false

    # First, since a login writes byte code under its own umask.
    - name: Find files that others cannot read
      ansible.builtin.command: >-
        find {{ stack_plan.root }} ( -path '*.gpufleet/trees' -o -path '*.gpufleet/metadata' ) -prune
        -o -not -perm -o=r -not -name stacks.json -print
      register: closed
      changed_when: false

    - name: Activate as the summary says, fit a model and list the packages
      ansible.builtin.shell:
        executable: /bin/bash
        cmd: |
          set -e
          {{ stack_plan.activate }}
          python -c 'from sklearn import datasets, svm; x, y = datasets.load_iris(return_X_y=True); print(svm.SVC().fit(x, y).score(x, y))'
          conda list --explicit
      register: used
      changed_when: false

    - name: Every host is cut off, works, and has the packages of its siblings
      ansible.builtin.assert:
        quiet: true
        that:
          - gateways.stdout_lines == ['00000000']
          - stack_verified.verified
          - used.stdout_lines[0] | float > 0.9
          - "'/scikit-learn-' in used.stdout"
          - used.stdout == hostvars.unprivileged.used.stdout
          - closed.stdout_lines == []
          - (inventory_hostname == 'pythonless') == ('/.python/' in ansible_python_interpreter)
