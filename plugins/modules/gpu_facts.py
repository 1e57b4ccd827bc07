#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Gather all that a plan needs to know of a host."""

DOCUMENTATION = r"""
module: gpu_facts
short_description: Gather a host's GPUs, driver, CUDA libraries and platform
version_added: 0.1.0
description:
  - Gathers in one round trip all that the collection needs to know of a host, so plays need no other facts.
  - GPUs are read from the PCI bus, so they show before a driver is installed.
  - A missing, broken or hanging driver is reported in the facts, and never fails the task.
author: The gpufleet.stack maintainers (@gpufleet)
extends_documentation_fragment: gpufleet.stack.attributes
"""

EXAMPLES = r"""
- name: Gather GPU facts
  gpufleet.stack.gpu_facts:

- name: Show hosts whose driver does not work
  ansible.builtin.debug:
    var: ansible_facts.gpu.driver
  when: ansible_facts.gpu.devices and ansible_facts.gpu.driver.state != 'ok'
"""

RETURN = r"""
ansible_facts:
  description: The facts.
  returned: always
  type: dict
  contains:
    gpu:
      description: Versions are strings. What is absent or unknown is null or an empty list.
      type: dict
      contains:
        format: {description: The version of this layout., type: int}
        hostname: {description: The host's own name., type: str}
        addresses: {description: "IPv4 addresses, the default route's first.", type: list, elements: str}
        machine: {description: The architecture., type: str, sample: ppc64le}
        kernel: {description: The running kernel's release., type: str}
        kernels: {description: The releases of the installed kernels., type: list, elements: str}
        glibc: {description: The version of glibc., type: str}
        gcc: {description: The version of the default gcc., type: str}
        memory_mb: {description: "Memory, or the cgroup's limit if that is lower.", type: int}
        secure_boot: {description: Whether Secure Boot is on., type: bool}
        os:
          description: C(id), C(version), C(family), C(name), C(codename), C(package_manager) and C(systemd).
          type: dict
        cpu:
          description: C(model), the usable C(count), and the generation of a POWER processor as C(power).
          type: dict
        user:
          description: C(name), C(uid), C(gid) and C(home) of the user that ran the module.
          type: dict
        private_python:
          description: Whether the module ran on the Python that M(gpufleet.stack.host_python) installs.
          type: bool
        devices:
          description: >-
            Each GPU's C(address), C(pci_id) and C(kernel_driver); with a working driver its C(name), C(uuid),
            C(capability) and C(memory_mb); and a C(problem) if it has one.
          type: list
          elements: dict
        nvswitch: {description: Whether the host has an NVSwitch., type: bool}
        fabric_manager: {description: Whether Fabric Manager is running for it., type: bool}
        driver:
          description: >-
            C(state) is V(ok), V(absent), V(not_loaded), V(mismatch), V(hung) or V(error), and C(problem) quotes
            nvidia-smi. C(version) is the loaded driver's, C(installed) that of its library on disk, C(module) is
            V(open) or V(proprietary), C(cuda) is the newest CUDA that it supports, and C(reboot) says why
            it waits for a reboot.
          type: dict
        jobs:
          description: C(pid), C(name) and the GPU's C(uuid) for each process that computes on a GPU.
          type: list
          elements: dict
        toolkits: {description: C(version) and C(home) of each CUDA toolkit., type: list, elements: dict}
        cudnn: {description: "C(version), C(layout), C(include) and C(lib) of each cuDNN.", type: list, elements: dict}
        nccl: {description: C(version) and directory C(lib) of each NCCL., type: list, elements: dict}
        unfinished:
          description: >-
            The components that M(gpufleet.stack.nvidia_stack) began to install and did not finish, and
            V(kernel-modules) if its driver has no module for a kernel that is newer than the running one.
          type: list
          elements: str
          sample: [cuda-12.8]
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.protocol import respond
from ..module_utils._facts.gather import gather_facts


def main() -> None:
    module = AnsibleModule(argument_spec={}, supports_check_mode=True)
    respond(module, lambda: {"changed": False, "ansible_facts": {"gpu": gather_facts()}})


if __name__ == "__main__":
    main()
