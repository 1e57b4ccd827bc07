---
argument_specs:
  main:
    short_description: Add NVIDIA's CUDA repository
    description:
      - From NVIDIA, from the mirror C(stack_mirrors.cuda), or from a local installer. The key is checked by fingerprint.
      - Other entries for the same repository are switched off, not deleted.
    options:
      cuda_repo_installer:
        description: A local installer (C(.deb) or C(.rpm)) to use in place of the network. The default is C(stack_nvidia.installer).
        type: str
      cuda_repo_installer_checksum:
        description: Its checksum. The default is C(stack_nvidia.installer_checksum).
        type: str
      cuda_repo_machine_learning:
        description: Also add the repository that has cuDNN 6 and 7.
        type: bool
        default: false
