#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: conda_generation
short_description: List, compare, label, roll back and collect the generations of an environment
version_added: 1.0.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - M(gpufleet.stack.conda_env) installs each change as a new generation. This module works on those of one environment.
  - It needs no network, store or package file.
extends_documentation_fragment:
  - gpufleet.stack.attributes
options:
  prefix:
    description: The environment's path on the host.
    type: str
  name:
    description: The environment's name, as in M(gpufleet.stack.conda_env).
    type: str
  state:
    description:
      - V(listed) changes nothing.
      - V(active) puts O(generation) in service. The versions that a rollback removes are rejected, as by rollback.yml.
      - V(labeled) makes O(generation) available as C(<prefix>@<label>), and exempts it from garbage collection.
        Without O(generation), an existing label stays where it is. V(unlabeled) removes O(label).
      - V(pruned) deletes the generations that only a job which this host cannot see might use. On a shared file system,
        first make sure that no other host runs one.
      - V(retired) drops O(host) from an environment on a shared file system. It no longer retains a generation, and no
        longer counts for the generation that the environment's symlink follows.
    type: str
    choices: [listed, active, labeled, unlabeled, pruned, retired]
    default: listed
  generation:
    description: An ID, a label, V(previous), or V(current), which is the default.
    type: str
  label:
    description: A name for the generation, such as V("2027.01").
    type: str
  host:
    description: Another host that shared the environment, by its name in the inventory or its host name.
    type: str
  compare_to:
    description: Another generation. RV(changes) then lists the packages that differ from it to O(generation).
    type: str
"""

EXAMPLES = r"""
- name: Show what the last update changed
  gpufleet.stack.conda_generation:
    name: vision
    compare_to: previous
  register: vision

- name: Keep today's generation for a paper, as vision@2027.01
  gpufleet.stack.conda_generation:
    name: vision
    state: labeled
    label: "2027.01"

- name: Roll back one environment
  gpufleet.stack.conda_generation:
    name: vision
    state: active
    generation: previous

- name: Drop a host that no longer mounts the shared file system
  gpufleet.stack.conda_generation:
    name: vision
    state: retired
    host: gpu07
  run_once: true
"""

RETURN = r"""
prefix:
  description: The environment's path.
  returned: success
  type: str
  sample: /opt/gpufleet/envs/vision
generation:
  description: The ID of O(generation).
  returned: success
  type: str
  sample: 1f3a9c20
generations:
  description:
    Each generation, oldest first. C(retained) has the reasons why garbage collection leaves it.
    On a shared file system, C(hosts) has the hosts that use it.
  returned: success
  type: list
  elements: dict
  sample:
    - id: 1f3a9c20
      path: /opt/gpufleet/envs/.vision.gpufleet/1f3a9c20
      time: "2027-01-08T09:00:00Z"
      current: true
      labels: ["2027.01"]
      hosts: [gpu01, gpu02]
      retained: [current, labeled]
changes:
  description: The version of each package that differs. It is null in a generation without the package.
  returned: with O(compare_to)
  type: dict
  sample: {numpy: {before: 2.2.6 py312h72c5963_0, after: 2.3.1 py312h6cf2f7f_0}}
backups:
  description: As in M(gpufleet.stack.conda_env).
  returned: success
  type: dict
"""
