#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: stack_index
short_description: Export the store's packages as a conda channel and a pip index
version_added: 1.0.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - Writes a static directory on the controller, which any web server or shared file system can serve. It contacts no
    host and downloads nothing.
  - It holds the conda packages, wheels and sdists of every lock, as hard links to the store's files or else as copies.
    A file that other users cannot read in the store is never exported, and neither is the URL of its origin.
  - If different files have the same name, that of the newest lock is exported, with a warning.
extends_documentation_fragment:
  - gpufleet.stack.attributes
options:
  dest:
    description:
      - The directory, which gets the channel in C(conda) and the index in C(simple).
      - It must be missing, empty or an earlier export. Only files that an export created are replaced or removed.
    type: path
    required: true
  exclude:
    description: Shell patterns of file names to omit, such as those of a private channel. Case is ignored.
    type: list
    elements: str
    default: []
  built_wheels:
    description:
      - Add the wheels of M(gpufleet.stack.wheel_build). Their file names do not say which CUDA and GPUs they are for.
      - Wheels that M(gpufleet.stack.conda_env) built are never exported, since they embed the path of an environment.
    type: bool
    default: false
  lock_dirs:
    description:
      - Further directories of locks. The store already knows each C(lock_dir) that a task has used with it.
    type: list
    elements: path
    default: []
"""

EXAMPLES = r"""
- name: Publish the fleet's packages on a shared file system
  gpufleet.stack.stack_index:
    dest: /shared/packages
    exclude: ["internal?tools-*"]
  run_once: true
"""

RETURN = r"""
conda_channel:
  description: The channel's file URL.
  returned: success
  type: str
pip_index:
  description: The index's file URL.
  returned: success
  type: str
conda_packages:
  description: The number of packages in the channel.
  returned: success
  type: int
pip_packages:
  description: The number of wheels and sdists in the index.
  returned: success
  type: int
skipped_packages:
  description: The omitted packages, each with the reason C(private), C(excluded) or C(not in the store).
  returned: success
  type: dict
  sample: {conda/noarch/tool-1.0-0.conda: private}
"""
