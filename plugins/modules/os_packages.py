#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: os_packages
short_description: Install OS packages with apt, dnf or yum, under any Python
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - Runs the package manager's commands, so it needs none of the Python bindings that only the system's Python has.
  - When nothing is missing it takes one round trip, reads only the host's package database and needs no root.
  - Installs no recommended packages, and removes nothing.
  - With C(stack_offline), it installs from the bundle.
  - In check mode it names what is missing, without the dependencies, because it fetches no index.
extends_documentation_fragment:
  - gpufleet.stack.attributes
options:
  names:
    description: Packages for every OS, each as C(name) or C(name=version). V(7.6) means the newest 7.6.x.
    type: list
    elements: str
    default: []
  by_os:
    description:
      - Further packages, as lists under a release (V(rhel7), V(ubuntu2204)), a distribution (V(ubuntu), V(rocky))
        or a family (V(debian), V(rhel)). V(rhel/ppc64le) names a machine too.
      - Only the list that is most specific to the host is used.
    type: dict
    default: {}
  src:
    description:
      - A C(.deb) or C(.rpm) to install first, such as one that adds a local repository.
      - A URL, or a file on the controller. It passes through the store.
    type: str
  checksum:
    description: The checksum of O(src), such as C(sha256:<hex>).
    type: str
  env:
    description: Environment variables for the packages' scripts.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Install a compiler
  gpufleet.stack.os_packages:
    names: [git, unzip]
    by_os:
      debian: [g++, zlib1g-dev]
      rhel: [gcc-c++, zlib-devel]
  become: true

- name: Install from a local repository
  gpufleet.stack.os_packages:
    src: mldl-repo-local-5.4.0.ppc64le.rpm
    names: [power-mldl-py3]
  become: true
"""

RETURN = r"""
missing:
  description: The requested packages that were not installed before the task.
  returned: success
  type: list
  elements: str
  sample: [g++]
"""
