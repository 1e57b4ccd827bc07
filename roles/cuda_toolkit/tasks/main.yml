---
- name: Install the CUDA toolkit
  gpufleet.stack.nvidia_stack:
    cuda: "{{ cuda_toolkit_version }}"
    cuda_default: "{{ cuda_toolkit_default }}"
    cudnn: "{{ cuda_toolkit_cudnn or omit }}"
    cudnn_src: "{{ cuda_toolkit_cudnn_src or omit }}"
    cudnn_checksum: "{{ cuda_toolkit_cudnn_checksum or omit }}"
    nccl: "{{ cuda_toolkit_nccl or omit }}"
    nccl_src: "{{ cuda_toolkit_nccl_src or omit }}"
    nccl_checksum: "{{ cuda_toolkit_nccl_checksum or omit }}"
    installer: "{{ cuda_toolkit_installer or omit }}"
    installer_checksum: "{{ cuda_toolkit_installer_checksum or omit }}"
  become: true
