#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: conda_capture
short_description: Pack a conda environment as it is, for other hosts
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.stack.attributes
description:
  - Packs every file, pip packages and edits included, with conda-pack, and keeps the archive in the store.
  - Mounts and backups inside the environment are omitted.
  - The environment is only read. conda-pack comes from conda-forge, into C(stack_cache_dir) on the host.
  - It is packed again only when one of its files has changed.
options:
  prefix:
    description: The environment's directory on the host.
    type: str
    required: true
  target:
    description: The absolute path that the clones will have. The default is O(prefix).
    type: str
"""

EXAMPLES = r"""
- name: Capture the tuned environment
  gpufleet.stack.conda_capture:
    prefix: /home/ml/envs/tuned
    target: /opt/envs/tuned
  delegate_to: gpu01
  register: captured
"""

RETURN = r"""
archive:
  description: The archive's path on the controller. In check mode it is null if the archive does not exist yet.
  returned: success
  type: str
checksum:
  description: The archive's SHA-256.
  returned: success
  type: str
prefix:
  description: The environment's directory.
  returned: success
  type: str
target:
  description: The prefix that the archive is for.
  returned: success
  type: str
"""
