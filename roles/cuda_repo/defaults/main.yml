---
cuda_repo_installer: "{{ stack_nvidia.installer | default('') }}"
cuda_repo_installer_checksum: "{{ stack_nvidia.installer_checksum | default('') }}"
cuda_repo_machine_learning: false
