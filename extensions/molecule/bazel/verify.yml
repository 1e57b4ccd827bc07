---
- name: Use the compiled Bazel
  hosts: all
  gather_facts: false
  tasks:
    - name: Check its version
      ansible.builtin.command:
        argv: [~/gpufleet/bazel/4.2.3/bazel, --batch, version]
      register: version
      changed_when: false
      failed_when: "'Build label: 4.2.3' not in version.stdout_lines"

    - name: Find the build logs
      ansible.builtin.find:
        paths: ~/.cache/gpufleet/builds
        patterns: build.log
        recurse: true
      register: logs

    - name: Check that only the first host compiled
      ansible.builtin.assert:
        that: (logs.matched > 0) == (inventory_hostname == 'first')
