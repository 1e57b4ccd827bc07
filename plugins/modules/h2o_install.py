#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: h2o_install
short_description: Install H2O's jar and its R and Python clients, all of one version
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - The controller fetches H2O once. A host gets one jar, and each client links to it.
  - Every run loads each client. One of another version is replaced, unless a conda package owns it.
  - The R client goes to the library that M(gpufleet.stack.r_packages) uses. A copy in a personal library, or in the
    user site of a conda environment's Python, is kept and named in a warning.
  - The clients' dependencies must be installed, which are RCurl and jsonlite, or requests and tabulate.
extends_documentation_fragment:
  - gpufleet.stack.attributes
options:
  version:
    description: The release, with all four numbers.
    type: str
    required: true
  source:
    description: Where the jar and the clients come from.
    type: str
    default: auto
    choices:
      auto: V(conda-forge) for a version that has both clients there, else V(release).
      release: The release zip, from the upstream C(h2o).
      conda-forge: The packages C(h2o-py) and C(r-h2o).
      pypi: The package C(h2o), with the R client of the same version from CRAN.
  src:
    description:
      - A release zip, a jar or any of those packages, as a URL or a file on the controller.
      - Only its missing components come from O(source).
    type: str
  checksum:
    description: The checksum of O(src), or else of the release zip, such as C(sha256:<hex>).
    type: str
  dest:
    description: The jar becomes C(<dest>/<version>/h2o.jar). Other versions stay.
    type: str
    default: ~/gpufleet/h2o
  rscript:
    description: The C(Rscript) of the R in which to install the client.
    type: str
  python:
    description: The Python in which to install the client. It needs pip.
    type: str
  java:
    description: A C(java) executable. If this H2O does not support its version, the task fails before any change.
    type: str
"""

EXAMPLES = r"""
- name: Install H2O for the system's R, from a zip beside the playbook
  gpufleet.stack.h2o_install:
    version: 3.46.0.12
    src: h2o-3.46.0.12.zip
    dest: /opt/h2o
    rscript: Rscript
    java: java
  become: true
"""

RETURN = r"""
jar:
  description: The jar's C(path) on the host, and its C(sha256).
  returned: success
  type: dict
openjdk:
  description: The Java release to install for this H2O.
  returned: success
  type: str
  sample: "17"
"""
