---
- name: Plan, build, install and verify PyTorch
  ansible.builtin.import_role:
    name: gpufleet.stack.source_build
    tasks_from: framework.yml
  vars:
    __source_build_overrides:
      profile: pytorch-source
      pytorch: "{{ pytorch_source_version }}"
      pytorch_source: "{{ stack_pytorch_source | default({}) | combine(pytorch_source_options, recursive=true) }}"
      python: "{{ pytorch_source_python }}"
      cuda: "{{ pytorch_source_cuda }}"
      env_name: "{{ pytorch_source_env_name }}"
