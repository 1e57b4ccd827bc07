#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Documentation of the action plugin of the same name. Nothing of it runs on a host."""

DOCUMENTATION = r"""
module: stack_artifacts
short_description: Publish plans and verify results for ansible-runner and AWX
version_added: 0.1.0
description:
  - Publishes the plan or planning error, and the verify results, of every host of the play, failed ones too,
    as the artifact C(gpufleet).
  - Credentials in URLs and the values of environment variables are left out.
  - Run it once, in an C(always) section.
author: The gpufleet.stack maintainers (@gpufleet)
extends_documentation_fragment: gpufleet.stack.attributes
"""

EXAMPLES = r"""
- name: Verify, and publish the results whatever they are
  block:
    - name: Verify
      ansible.builtin.import_role:
        name: gpufleet.stack.verify
  always:
    - name: Publish
      gpufleet.stack.stack_artifacts:
      run_once: true
"""

RETURN = r"""
ansible_stats:
  description: Under C(data.gpufleet), the mappings C(plans), C(refusals) and C(verified), each by host.
  returned: always
  type: dict
"""
