---
cuda_toolkit_version: auto
cuda_toolkit_default: false
cuda_toolkit_cudnn: ""
cuda_toolkit_cudnn_src: ""
cuda_toolkit_cudnn_checksum: ""
cuda_toolkit_nccl: ""
cuda_toolkit_nccl_src: ""
cuda_toolkit_nccl_checksum: ""
cuda_toolkit_installer: "{{ stack_nvidia.installer | default('') }}"
cuda_toolkit_installer_checksum: "{{ stack_nvidia.installer_checksum | default('') }}"
