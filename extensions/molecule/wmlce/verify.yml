---
- name: Verify as a user would
  ansible.builtin.import_playbook: gpufleet.stack.verify

- name: Use each stack from a login shell
  hosts: all
  gather_facts: false
  vars:
    expected:
      whole: [TensorFlow 1.14.0, Caffe 1.0]
      single: [TensorFlow 1.14.0]
      open_ce: [TensorFlow 1.14.0]
      power: [Snap ML on the CPU]
      powerai: [TensorFlow 1.10.0, Snap ML on the CPU]
  tasks:
    - name: Activate as the summary says
      ansible.builtin.shell:
        executable: /bin/bash
        cmd: |
          set -e
          {{ stack_plan.activate }}
          python -c 'import platform; print(platform.machine())'
          echo "$PYTHONPATH"
          ls -a "$CONDA_PREFIX" "$CONDA_PREFIX/conda-meta"
      register: activated
      changed_when: false

    - name: Each framework passed its check
      ansible.builtin.assert:
        quiet: true
        that:
          - stack_verified.verified
          - stack_verified.checks | length == expected[inventory_hostname] | length
          - stack_verified.checks | selectattr('summary', 'match', item) | list | length == 1
          - activated.stdout_lines[0] == ('ppc64le' if inventory_hostname == 'power' else 'x86_64')
      loop: "{{ expected[inventory_hostname] }}"

    - name: WML CE is IBM's build, of one release, with its license accepted
      ansible.builtin.assert:
        quiet: true
        that:
          - "'.powerai-license-accepted' in activated.stdout_lines"
          - ('powerai-license-' ~ stack_plan.versions.wmlce ~ '-0.json') in activated.stdout_lines
          - ('tensorflow-1.14.0-cpu_ibm.json' in activated.stdout_lines) == (inventory_hostname != 'power')
          - ('caffe-cpu-1.0-0.json' in activated.stdout_lines) == (inventory_hostname == 'whole')
      when: stack_profile == 'wmlce'

    - name: PowerAI's frameworks are active
      ansible.builtin.assert:
        quiet: true
        that: activated.stdout_lines[1] == '/opt/DL/snap-ml-local/lib:/opt/DL/tensorflow/lib'
      when: stack_profile == 'powerai'

- name: Omit the license
  hosts: single:power
  gather_facts: false
  tasks:
    - name: Plan
      gpufleet.stack.stack_plan:
        overrides: {accept_licenses: false}
      register: planned
      failed_when: "'`stack_accept_licenses: [ibm, anaconda]`' not in planned.msg | default('')"

    - name: Install IBM's package with no variable, where it would prompt
      gpufleet.stack.conda_env:
        prefix: ~/unlicensed
        channels: ["{{ lab_url }}/wmlce"]
        packages: [powerai-license]
      register: installed
      failed_when: "'the link script of powerai-license failed' not in installed.msg | default('')"
      timeout: 600
