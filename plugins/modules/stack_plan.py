#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Documentation of the action plugin of the same name. Nothing of it runs on a host."""

DOCUMENTATION = r"""
module: stack_plan
short_description: Compute a host's plan from its profile and facts
version_added: 0.1.0
description:
  - Gathers the host's facts, and from them, C(stack_profile) and the other C(stack_) variables chooses exact versions,
    roles, environments and checks. It changes nothing on the host.
  - A host without Python 3.9 is read through a temporary copy of the private Python, under Ansible's C(remote_tmp).
  - An impossible stack fails the task, with every conflict and the nearest working choice.
  - If C(stack_facts_dir) is set, the gathered facts are saved there on the controller, one file for each host.
author: The gpufleet.stack maintainers (@gpufleet)
extends_documentation_fragment: gpufleet.stack.attributes
options:
  facts:
    description: Plan for these facts, as M(gpufleet.stack.gpu_facts) gives them, and do not contact the host.
    type: dict
  saved_facts:
    description: Plan for the facts that an earlier run left in C(stack_facts_dir), and do not contact the host.
    type: bool
    default: false
  overrides:
    description: Values that outrank the C(stack_) variables, named without that prefix.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Ask what TensorFlow 1.12 would take here
  gpufleet.stack.stack_plan:
    overrides: {profile: tensorflow, tensorflow: "1.12", cuda: keep}
  register: planned
"""

RETURN = r"""
plan:
  description: The plan, with C(versions), C(roles), C(envs), C(checks), C(untested) and a section for each layer.
  returned: success
  type: dict
conflicts:
  description: Each reason why the stack is impossible.
  returned: when the stack is rejected
  type: list
  elements: str
"""
