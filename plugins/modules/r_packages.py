#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: r_packages
short_description: Install pinned R packages, and verify that they load
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - The controller fetches source packages and their dependencies once, from CRAN or from the mirror under the key
    C(cran) in C(stack_mirrors). Hosts need no internet, only the compilers that the packages require.
  - Every run loads each listed package. One that no longer loads, as after an upgrade of R, is installed again at the
    same version, and so are those of its dependencies that do not load.
  - When a package changes, the packages that name it in C(LinkingTo) are rebuilt.
  - A version that an installed package does not accept, or that would overwrite a conda package, fails the task before
    any change. After a failure or a kill, replaced packages are restored.
  - Packages go to the first writable library other than the personal one. For conda's R that is the environment's,
    unless C(R_LIBS) is set. Only a user who can write to none gets them in the personal library.
  - A replaced package that this module did not install, or that was modified, is moved to C(<library>/.gpufleet).
extends_documentation_fragment:
  - gpufleet.stack.attributes
options:
  packages:
    description:
      - Each as C(name=version) or C(name). A pinned version replaces any other, and may come from CRAN's archive.
      - Without a pin, an installed version stays. Otherwise the host gets the version that the mirror had when the
        first host asked, and so do dependencies.
    type: list
    elements: str
    default: []
  rscript:
    description: The C(Rscript) of the R to install into. One inside a conda environment runs with that active.
    type: str
    default: Rscript
"""

EXAMPLES = r"""
- name: Install packages for every user of the system's R
  gpufleet.stack.r_packages:
    packages: [data.table=1.15.4, jsonlite]
  become: true
"""

RETURN = r"""
r:
  description: The version of R.
  returned: when R is installed
  type: str
  sample: 4.2.2
packages:
  description: The version of each listed package that loads.
  returned: success
  type: dict
  sample: {jsonlite: 2.0.0}
"""
