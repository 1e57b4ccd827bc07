#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: nvidia_stack
short_description: Install NVIDIA's repository, driver, CUDA, cuDNN, NCCL and container toolkit
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - Manages only the components that are set. The plan resolves V(auto), and rejects what cannot work on the host.
  - Adds NVIDIA's repositories when it has something to install from them. Keys are checked by fingerprint.
  - Never changes the driver while a job uses a GPU, and never reboots.
  - Check mode fetches no package index, so it cannot tell whether a version or the kernel's headers are available.
extends_documentation_fragment:
  - gpufleet.stack.attributes
options:
  repo:
    description: Add the CUDA repository even if nothing is to be installed from it.
    type: bool
    default: false
  machine_learning_repo:
    description: Likewise the repository that has cuDNN 6 and 7.
    type: bool
    default: false
  installer:
    description:
      - One of NVIDIA's local installers (C(.deb) or C(.rpm)), to use in place of the network's CUDA repository.
      - A URL, or a file on the controller.
    type: str
  installer_checksum:
    description: The checksum of O(installer), such as C(sha256:<hex>).
    type: str
  driver:
    description: A branch such as V(580), a full version, or V(auto). A host without a GPU skips it.
    type: str
  kernel_module:
    description: V(auto) chooses by the host's GPUs.
    type: str
    choices: [auto, open, proprietary]
    default: auto
  driver_source:
    description:
      - Whose packages to install. V(distribution) is for Ubuntu, and for Debian with C(non-free) enabled.
      - V(signed) is the precompiled modules of Ubuntu, RHEL or AlmaLinux, which Secure Boot accepts without a key.
    type: str
    choices: [nvidia, distribution, signed]
    default: nvidia
  driver_kernel:
    description: The kernel release to build for, if not the running one.
    type: str
  driver_all_kernels:
    description: Give the other installed kernels their module too, and install what later kernel updates need for it.
    type: bool
    default: true
  driver_hold:
    description:
      - Hold all of the driver's packages, so that no upgrade replaces them under the loaded module.
      - A driver with signed modules must be upgraded with the kernel, so its holds are removed instead.
    type: bool
    default: true
  fabric_manager:
    description: Run Fabric Manager, at exactly the driver's version. By default, on hosts with an NVSwitch.
    type: bool
  imex_nodes:
    description: The IP addresses of all hosts of an NVLink domain, such as a GB200 rack. IMEX is run with them.
    type: list
    elements: str
    default: []
  persistenced:
    description: Run C(nvidia-persistenced) with persistence mode on.
    type: bool
    default: true
  ignore_secure_boot:
    description: Install the driver although the firmware does not trust the key that DKMS signs with.
    type: bool
    default: false
  mok_key:
    description:
      - The private key with which DKMS signs modules, as a PEM file on the controller, which may be in a vault.
      - It is copied to the host, where only root can read it, and is not stored or logged on the controller.
    type: str
  mok_certificate:
    description: The certificate of O(mok_key), as a DER or PEM file on the controller.
    type: str
  cuda:
    description: A toolkit such as V(12.4), or V(auto). It is installed beside other versions, and installs no driver.
    type: str
  cuda_default:
    description: Point C(/usr/local/cuda) at this toolkit. Otherwise an existing link keeps its target.
    type: bool
    default: false
  cudnn:
    description: A cuDNN such as V(9) or V(7.4), or V(auto). It is linked into the toolkit.
    type: str
  cudnn_src:
    description: NVIDIA's cuDNN archive, to use in place of packages. A URL, or a file on the controller.
    type: str
  cudnn_checksum:
    description: The checksum of O(cudnn_src).
    type: str
  nccl:
    description: An NCCL such as V(2.21), or V(auto).
    type: str
  nccl_src:
    description: NVIDIA's NCCL archive, to use in place of packages. A URL, or a file on the controller.
    type: str
  nccl_checksum:
    description: The checksum of O(nccl_src).
    type: str
  container_toolkit:
    description: Install the NVIDIA Container Toolkit.
    type: bool
    default: false
  container_version:
    description: Its version. Without this, any installed version stays.
    type: str
  container_engines:
    description: The engines to configure. By default, those that are installed.
    type: list
    elements: str
    choices: [docker, podman]
    default: []
  docker_default_runtime:
    description: Make NVIDIA's runtime Docker's default.
    type: bool
    default: false
  plan:
    description: C(stack_plan.nvidia), in place of all other options.
    type: dict
"""

EXAMPLES = r"""
- name: Install a driver and a toolkit
  gpufleet.stack.nvidia_stack:
    driver: "580"
    cuda: "12.8"
    cudnn: "9"
  become: true
  register: nvidia

- name: Load the new driver
  ansible.builtin.reboot:
  become: true
  when: nvidia.reboot_required and not nvidia.busy
"""

RETURN = r"""
reboot_required:
  description: Whether the driver on disk works only after a reboot. It stays true on later runs until then.
  returned: success
  type: bool
reboot_reason:
  description: Why, or null.
  returned: success
  type: str
  sample: nouveau holds the GPUs
busy:
  description: Whether jobs on the GPUs prevent that reboot or, after a failure, a change of driver.
  returned: success, or when the driver was not changed for that reason
  type: bool
"""
