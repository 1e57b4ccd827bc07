#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: conda_install
short_description: Install conda itself, with its settings and shell activation
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - Installs a conda distribution from the store, so the host needs no internet.
  - A change of version replaces the installer's packages. Environments and your own packages and files stay.
    If an added package or a pin does not fit the new installer, the task names it and changes nothing.
  - Anaconda and Miniconda need C(anaconda) in the variable C(stack_accept_licenses).
extends_documentation_fragment:
  - gpufleet.stack.attributes
options:
  prefix:
    description: The installation's directory on the host.
    type: str
    required: true
  distribution:
    description: V(conda-forge) and V(micromamba) come as packages of the conda-forge channel, the others as installers.
    type: str
    choices: [conda-forge, micromamba, miniforge, miniconda, anaconda2, anaconda3]
    default: conda-forge
  version:
    description: As in the installer's name, such as V(5.1.0) or V(py311_23.10.0-1). Unset, any version stays.
    type: str
  src:
    description:
      - The installer or the micromamba executable, as a URL or a file on the controller.
      - May be a mapping from C(x86_64), C(aarch64) or C(ppc64le) to one.
    type: raw
  checksum:
    description: The installer's checksum, or a mapping as for O(src). Needed for a URL that is not in the catalog.
    type: raw
  condarc:
    description:
      - Conda settings. They go to C(<prefix>/condarc.d/gpufleet.yml), so no C(.condarc) is ever overwritten.
      - Settings with credentials go to a private file in C(~/.conda/condarc.d) of the task's user. Other users get
        them without the credentials, and without the channels that need them.
    type: dict
    default: {}
  envs_dir:
    description: The directory in which conda looks for environments by name.
    type: str
  shell_init:
    description: Initializes shells for C(conda), in C(~/.bashrc) with V(user) or in C(/etc/profile.d) with V(system).
    type: str
    choices: [none, user, system]
    default: none
  activate:
    description: An environment that O(shell_init) activates in each new shell.
    type: str
"""

EXAMPLES = r"""
- name: Install conda from conda-forge
  gpufleet.stack.conda_install:
    prefix: ~/conda

- name: Install an old Anaconda for all users
  become: true
  vars:
    stack_accept_licenses: [anaconda]
  gpufleet.stack.conda_install:
    prefix: /opt/anaconda3
    distribution: anaconda3
    version: 5.1.0
    shell_init: system
"""

RETURN = r"""
prefix:
  description: The installation's directory.
  returned: success
  type: str
  sample: /opt/anaconda3
backups:
  description: The backup of each file that was added or modified by hand and had to be replaced, by its former path.
  returned: success
  type: dict
"""
