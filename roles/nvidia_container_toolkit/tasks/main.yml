---
- name: Install the NVIDIA Container Toolkit
  gpufleet.stack.nvidia_stack:
    container_toolkit: true
    container_version: "{{ nvidia_container_toolkit_version or omit }}"
    container_engines: "{{ nvidia_container_toolkit_engines }}"
    docker_default_runtime: "{{ nvidia_container_toolkit_default_runtime }}"
  become: true
