---
- name: Install an environment with a wheel from source
  hosts: all
  gather_facts: false
  tasks:
    - name: Install them
      gpufleet.stack.conda_env:
        prefix: "{{ root }}/envs/main"
        packages: "{{ envs.main }}"
        pip: ["{{ source }}"]
