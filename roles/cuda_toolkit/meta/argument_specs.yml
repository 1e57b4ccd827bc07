---
argument_specs:
  main:
    short_description: Install a CUDA toolkit, with cuDNN and NCCL
    description:
      - The toolkit is installed beside other versions and installs no driver, so it suits hosts without a GPU too.
    options:
      cuda_toolkit_version:
        description: Such as V(12.4). V(auto) keeps an installed toolkit, or takes one that suits the driver.
        type: str
        default: auto
      cuda_toolkit_default:
        description: Point C(/usr/local/cuda) at this toolkit, even if it points elsewhere.
        type: bool
        default: false
      cuda_toolkit_cudnn:
        description: A cuDNN such as V(9) or V(7.4), or V(auto).
        type: str
        default: ""
      cuda_toolkit_cudnn_src:
        description: NVIDIA's cuDNN archive, in place of packages. A URL, or a file on the controller.
        type: str
        default: ""
      cuda_toolkit_cudnn_checksum:
        description: Its checksum.
        type: str
        default: ""
      cuda_toolkit_nccl:
        description: An NCCL such as V(2.21), or V(auto).
        type: str
        default: ""
      cuda_toolkit_nccl_src:
        description: NVIDIA's NCCL archive, in place of packages. A URL, or a file on the controller.
        type: str
        default: ""
      cuda_toolkit_nccl_checksum:
        description: Its checksum.
        type: str
        default: ""
      cuda_toolkit_installer:
        description: A local installer (C(.deb) or C(.rpm)) to use in place of the network. The default is C(stack_nvidia.installer).
        type: str
      cuda_toolkit_installer_checksum:
        description: Its checksum. The default is C(stack_nvidia.installer_checksum).
        type: str
