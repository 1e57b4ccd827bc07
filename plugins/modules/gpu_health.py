#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: gpu_health
short_description: Check a host's GPUs, InfiniBand ports and services for faults
version_added: 1.0.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - Reads NVML, the kernel log, sysfs and systemd, and applies the catalog's health rules.
  - It writes nothing on the host and runs no GPU work, so it is safe beside running jobs.
  - A fault does not fail the task. Test RV(healthy).
  - The host is compared with C(stack_health_expected), and with its peers as the playbook C(health) last found them.
extends_documentation_fragment: gpufleet.stack.attributes
"""

EXAMPLES = r"""
- name: Stop at a faulty host
  gpufleet.stack.gpu_health:
  register: health
  failed_when: not health.healthy
"""

RETURN = r"""
healthy:
  description: Whether no finding has the severity V(fault).
  returned: success
  type: bool
findings:
  description: The rules that match, faults first.
  returned: success
  type: list
  elements: dict
  sample:
    - rule: rows_pending
      severity: fault
      subject: GPU 0000:18:00.0
      evidence: a faulty memory row waits to be remapped
      action: reset
unread:
  description: What the remote user could not read, and why.
  returned: success
  type: list
  elements: str
readings:
  description: The metrics of the host and of each GPU, Xid, port and service, which rules can refer to.
  returned: success
  type: list
  elements: dict
  sample: [{subject: GPU 0000:18:00.0, metrics: {temperature: 34, pcie_width: 16}}]
"""
