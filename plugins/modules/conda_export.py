#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: conda_export
short_description: Export a host's conda environment as a lock
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.stack.attributes
description:
  - Writes an explicit lock on the controller, with each conda package's URL and checksum and no credentials.
  - pip packages follow as C(# pip name==version), which M(gpufleet.stack.conda_env) reads and conda skips.
  - Any tool may have created the environment. It is only read.
options:
  prefix:
    description: The environment's directory on the host.
    type: str
    required: true
  dest:
    description:
      - The lock's path on the controller, absolute or relative to the playbook.
      - An explicit lock there is replaced. Any other file is moved to C(NAME.gpufleet-backup).
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Export each host's environment
  gpufleet.stack.conda_export:
    prefix: /opt/envs/tuned
    dest: locks/{{ inventory_hostname }}.lock
"""

RETURN = r"""
dest:
  description: The lock's path.
  returned: success
  type: str
left_out:
  description: The pip packages that came from a file or directory on the host, and that the lock therefore omits.
  returned: success
  type: list
  elements: str
"""
