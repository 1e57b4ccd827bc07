---
- name: Install clients of other versions
  hosts: first
  gather_facts: false
  vars:
    bin: ~/gpufleet/envs/h2o-r/bin
  tasks:
    - name: Install a real, newer Python client
      gpufleet.stack.h2o_install:
        version: 3.46.0.12
        source: pypi
        python: "{{ bin }}/python"

    - name: Install a stub of an older R client
      ansible.builtin.shell: |
        cd "$(mktemp -d)"
        printf 'Package: h2o\nVersion: 3.10.4.2\n' > DESCRIPTION
        touch NAMESPACE
        {{ bin }}/R CMD INSTALL .
      changed_when: true

    - name: Bring both back to the service's version
      gpufleet.stack.h2o_install:
        version: 3.44.0.3
        python: "{{ bin }}/python"
        rscript: "{{ bin }}/Rscript"
      diff: true
      register: repaired

    - name: Check that both were replaced
      ansible.builtin.assert:
        that: repaired.diff[0].before is search('Rscript. 3.10.4.2') and repaired.diff[0].before is search('python. 3.46.0.12')

- name: Verify the stack again
  ansible.builtin.import_playbook: gpufleet.stack.verify
