---
- name: Plan, build, install and verify TensorFlow
  ansible.builtin.import_role:
    name: gpufleet.stack.source_build
    tasks_from: framework.yml
  vars:
    __source_build_overrides:
      profile: tensorflow-source
      tensorflow: "{{ tensorflow_source_version }}"
      tensorflow_source: "{{ stack_tensorflow_source | default({}) | combine(tensorflow_source_options, recursive=true) }}"
      python: "{{ tensorflow_source_python }}"
      cuda: "{{ tensorflow_source_cuda }}"
      env_name: "{{ tensorflow_source_env_name }}"
