---
- name: Install an environment
  hosts: all
  gather_facts: false
  tasks:
    - name: Install it
      gpufleet.stack.conda_env:
        prefix: "{{ root }}/envs/main"
        packages: "{{ envs.main }}"
        pip: "{{ pip | default(omit) }}"
        cuda: "{{ cuda | default(omit) }}"
        lock_dir: "{{ lock_dir | default(omit) }}"
