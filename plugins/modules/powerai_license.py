#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: powerai_license
short_description: Accept the license of IBM PowerAI, without a prompt
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - Runs IBM's license script, unless IBM's own check says that the license is accepted.
  - Fails without contacting the host unless C(stack_accept_licenses) covers C(ibm).
  - PowerAI 4.0 has no license script, and there the module changes nothing.
extends_documentation_fragment:
  - gpufleet.stack.attributes
options:
  home:
    description: Where PowerAI is installed.
    type: str
    default: /opt/DL
"""

EXAMPLES = r"""
- name: Accept PowerAI's license
  gpufleet.stack.powerai_license:
  vars:
    stack_accept_licenses: [ibm]
  become: true
"""

RETURN = r""" # """
