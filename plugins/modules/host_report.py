#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Documentation of the action plugin of the same name."""

DOCUMENTATION = r"""
module: host_report
short_description: Compare a host's state with its plan
version_added: 0.1.0
description:
  - Reads the host's facts, environments, pending reboot and last verify, and reports where they differ from its plan.
  - The result has only the IDs of the package lists. M(gpufleet.stack.fleet_report) reads them in the same run.
  - It changes nothing on the host, and needs no root, no solver and no network.
  - If C(stack_facts_dir) is set, what was read is saved there on the controller.
  - M(gpufleet.stack.fleet_report) makes one report of all hosts' results.
author: The gpufleet.stack maintainers (@gpufleet)
extends_documentation_fragment: gpufleet.stack.attributes
options:
  saved_facts:
    description: Use what an earlier run saved in C(stack_facts_dir), and do not contact the host.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Fail on drift
  gpufleet.stack.host_report:
  register: compared
  failed_when: compared.host.drift | length > 0
"""

RETURN = r"""
host:
  description: The host as C(report.schema.json) describes it, without C(name), C(status) and C(outliers).
  returned: success
  type: dict
"""
