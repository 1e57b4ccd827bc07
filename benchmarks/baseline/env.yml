---
# What a competent admin writes from stock tasks: micromamba and uv, which are faster than conda and pip, and
# `creates` guards.
- name: Install an environment
  hosts: all
  gather_facts: false
  environment:
    CONDA_OVERRIDE_CUDA: "{{ cuda | default('') }}"
  tasks:
    - name: Install the conda packages
      ansible.builtin.import_tasks: tasks/envs.yml

    - name: Install the wheels
      ansible.builtin.command:
        argv: "{{ ['/opt/tools/bin/uv', 'pip', 'install', '--compile-bytecode', '--python', root ~ '/envs/main'] + pip }}"
      environment:
        UV_DEFAULT_INDEX: "{{ channel }}/pypi"
        UV_CACHE_DIR: "{{ root }}/cache"
      when: pip | default([]) | length > 0
      changed_when: true
