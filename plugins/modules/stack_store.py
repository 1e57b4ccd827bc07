#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: stack_store
short_description: List or prune the controller's store
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - Works on the controller and never contacts a host.
  - Pruning deletes only files that can be fetched again and that no run has used recently. Locks, the packages of each
    host's two latest locks of an environment, and all that was built, captured or loaded from a bundle stay. With
    C(stack_offline), everything stays.
extends_documentation_fragment:
  - gpufleet.stack.attributes
options:
  prune:
    description: Delete what is safe to delete.
    type: bool
    default: false
  unused_days:
    description: A file that a run used within this many days stays.
    type: int
    default: 30
  lock_dirs:
    description:
      - Directories of locks whose packages stay. The store already knows each C(lock_dir) and explicit lock that a
        M(gpufleet.stack.conda_env) or M(gpufleet.stack.conda_export) task has used with it.
      - If one of them, or a file in one, cannot be read, the task fails and deletes nothing.
    type: list
    elements: path
    default: []
"""

EXAMPLES = r"""
- name: Free disk space on the controller
  gpufleet.stack.stack_store:
    prune: true
    unused_days: 90
  run_once: true
"""

RETURN = r"""
path:
  description: The store's directory.
  returned: success
  type: str
blobs:
  description: The files that are in the store afterwards, largest first.
  returned: success
  type: list
  elements: dict
  sample:
    - {name: numpy-2.1.3-py312_0.conda, sha256: 1f3a, size: 8388608, kinds: [downloads], unused_days: 2, locked: true}
size:
  description: Their total size in bytes.
  returned: success
  type: int
freed:
  description: The bytes that pruning freed.
  returned: success
  type: int
"""
