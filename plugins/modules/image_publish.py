#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: image_publish
short_description: Tag, push and save a container image
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - Works on the controller's engine, with that engine's registry credentials.
  - A push runs every time, and counts as a change when the image is not the one last pushed from this store.
extends_documentation_fragment:
  - gpufleet.stack.attributes
  - gpufleet.stack.engine
options:
  name:
    description: The image's name, with its registry and tag.
    type: str
    required: true
  source:
    description: The image to give that name. By default, the one that has it.
    type: str
  push:
    description: Push it to the registry in its name.
    type: bool
    default: false
  folder:
    description:
      - A directory on the controller to save it in, as an archive that both engines load.
      - A file of that name that was not saved from this store is moved to a backup, with a warning.
    type: path
  sif_dir:
    description:
      - A directory on the controller to write it to as an Apptainer SIF. Another file of that name gets a backup too.
      - The SIF of an image from image.yml sets the variables of the activated stack.
    type: path
  apptainer:
    description: The controller's Apptainer, by name or path.
    type: str
    default: apptainer
  run_options:
    description: Further options of the engine's C(run), for the container in which those variables are read.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Push an image, and keep a copy
  gpufleet.stack.image_publish:
    name: registry.example.org/ml/pytorch:1
    source: localhost/gpufleet/pytorch:x86_64
    push: true
    folder: /srv/images
  run_once: true
"""

RETURN = r"""
id:
  description: The image's id.
  returned: success
  type: str
archive:
  description: The archive's path, if there is a O(folder).
  returned: success
  type: str
sif:
  description: The SIF's path, if there is a O(sif_dir).
  returned: success
  type: str
"""
