#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: conda_clone
short_description: Install a captured conda environment on a host
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.stack.attributes
description:
  - Replaces the packages in O(prefix) with an archive of M(gpufleet.stack.conda_capture).
  - If the new environment fails verification, the old one is restored.
  - A file that was added or modified by hand stays, or is moved to a backup if it belongs to a package or the
    archive has one of that name.
options:
  src:
    description: The archive, as a file on the controller or a URL.
    type: str
    required: true
  checksum:
    description: The archive's checksum.
    type: str
  prefix:
    description: The environment's directory, which must be the C(target) that the archive was created for.
    type: str
    required: true
  verify:
    description: Shell commands run in the activated environment on every run. A new clone's Python must start too.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Install the captured environment
  gpufleet.stack.conda_clone:
    src: "{{ captured.archive }}"
    checksum: "{{ captured.checksum }}"
    prefix: "{{ captured.target }}"
    verify: [python -c 'import torch']
"""

RETURN = r"""
prefix:
  description: The environment's directory.
  returned: success
  type: str
packages:
  description: The version of each conda package. In check mode, as it is now.
  returned: success
  type: dict
pip_packages:
  description: The same for each package that pip installed.
  returned: success
  type: dict
backups:
  description: The backup of each file that was added or modified by hand and that the clone displaced, by its path.
  returned: success
  type: dict
"""
