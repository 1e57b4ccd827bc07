#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: powerai_dependencies
short_description: Run the install_dependencies scripts of IBM PowerAI's frameworks
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - Runs each framework's script with O(prefix) activated and no way to prompt.
  - Runs it again only if the script has changed, or a package that it added is missing.
  - The scripts call the host's conda, so the host must reach its channels. Run the module as the owner of O(prefix).
extends_documentation_fragment: gpufleet.stack.attributes
options:
  frameworks:
    description: Directories in O(home). One that has no script needs nothing.
    type: list
    elements: str
    required: true
  home:
    description: Where PowerAI is installed.
    type: str
    default: /opt/DL
  prefix:
    description: The conda environment that receives the dependencies. Required if any framework has a script.
    type: str
"""

EXAMPLES = r"""
- name: Make TensorFlow and PyTorch ready to activate
  gpufleet.stack.powerai_dependencies:
    frameworks: [tensorflow, pytorch]
    prefix: /opt/anaconda2
"""

RETURN = r"""
activate:
  description: The script to source for each framework.
  returned: success
  type: list
  elements: str
  sample: [/opt/DL/tensorflow/bin/tensorflow-activate]
"""
