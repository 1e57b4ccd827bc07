---
- name: Add NVIDIA's repository
  gpufleet.stack.nvidia_stack:
    repo: true
    machine_learning_repo: "{{ cuda_repo_machine_learning }}"
    installer: "{{ cuda_repo_installer or omit }}"
    installer_checksum: "{{ cuda_repo_installer_checksum or omit }}"
  become: true
