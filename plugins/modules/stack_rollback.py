#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: stack_rollback
short_description: Return a host to a stack that was verified on it
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - A host stores its three newest verified stacks, under C(stack_root).
  - Environments are restored from generations or snapshots on the host, with no network, store or package file.
  - The role C(gpufleet.stack.rollback) also applies the other layers of the earlier plan.
extends_documentation_fragment: gpufleet.stack.attributes
options:
  stage:
    description:
      - V(restore) restores the environments.
      - V(verify) runs the checks of the restored stack, as they were then, and drops the newer stack from the history.
    type: str
    choices: [restore, verify]
    default: restore
  to:
    description:
      - V(last) is the last verified stack, and V(previous) the one before it.
      - V(auto) is V(last) if something newer was tried since, and else V(previous).
    type: str
    choices: [auto, last, previous]
    default: auto
  reboot_required:
    description: For V(verify), as in M(gpufleet.stack.stack_verify).
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Restore the environments
  gpufleet.stack.stack_rollback:
  register: restored

- name: Verify them
  gpufleet.stack.stack_rollback:
    stage: verify
    to: "{{ restored.to }}"
"""

RETURN = r"""
to:
  description: Which stack was chosen, V(last) or V(previous).
  returned: for restore
  type: str
time:
  description: When that stack was first verified, in UTC.
  returned: for restore
  type: str
  sample: "2026-03-01T08:15:00Z"
needed:
  description: False if the host was at that stack already, and its last verify passed.
  returned: for restore
  type: bool
backups:
  description: The backup of each file that was added or modified by hand and that the rollback displaced, by its path.
  returned: for restore
  type: dict
plan:
  description: The stack's plan, with those C(roles) that must run again for what is outside the environments.
  returned: for restore
  type: dict
checks:
  description: The results, as M(gpufleet.stack.stack_verify) gives them.
  returned: for verify
  type: list
  elements: dict
verified:
  description: Whether there were checks and all of them passed.
  returned: for verify
  type: bool
"""
