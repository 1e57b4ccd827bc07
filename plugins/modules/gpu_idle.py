#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: gpu_idle
short_description: Wait until no job uses a host's GPUs
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - It never ends a job. A timeout is no failure; RV(jobs) then names what still runs.
  - In check mode it does not wait.
extends_documentation_fragment: gpufleet.stack.attributes
options:
  timeout:
    description: Seconds to wait. With V(0) it only lists the jobs.
    type: int
    default: 0
"""

EXAMPLES = r"""
- name: Give jobs an hour to end
  gpufleet.stack.gpu_idle:
    timeout: 3600
  register: waited
  failed_when: waited.jobs | length > 0
"""

RETURN = r"""
jobs:
  description: The processes that still use a GPU.
  returned: success
  type: list
  elements: str
  sample: [python (pid 4242)]
"""
