#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: image_load
short_description: Load an image from the controller's engine into a host's
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - Needs no registry. The image is saved once, into the store, and sent only to the hosts that lack it.
  - The two engines may differ.
extends_documentation_fragment:
  - gpufleet.stack.attributes
  - gpufleet.stack.engine
options:
  name:
    description: The image's name, on the controller and on the host.
    type: str
    required: true
  host_engine:
    description: The host's Docker or podman. The default is O(engine).
    type: str
"""

EXAMPLES = r"""
- name: Give every host's Docker the image
  gpufleet.stack.image_load:
    name: localhost/gpufleet/pytorch:x86_64
    host_engine: docker
  become: true
"""

RETURN = r""" # """
