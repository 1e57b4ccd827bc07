#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: host_python
short_description: Find a Python that can run modules, or install a private one
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - Needs only a POSIX shell on the host.
  - A host without Python 3.9 or newer gets one from conda-forge, in C(<stack_root>/.python). RHEL 7 and 8 and Ubuntu
    16.04 and 18.04 need this task before any other module, in a play that sets C(gather_facts) to V(false).
  - Does nothing if C(ansible_python_interpreter) already names an executable.
extends_documentation_fragment:
  - gpufleet.stack.attributes
options:
  set_interpreter:
    description:
      - Set the host's C(ansible_python_interpreter) for the rest of the run.
      - A delegated task sets its delegate's, and only with C(delegate_facts).
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Make sure that modules can run
  gpufleet.stack.host_python:
"""

RETURN = r"""
interpreter:
  description: The Python that modules will use. Null in check mode on a host that has yet to get one.
  returned: success
  type: str
  sample: /usr/bin/python3
"""
