---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# An internal action. ansible-doc does not list a sidecar file that has no module.
DOCUMENTATION:
  module: health_summary
  short_description: Compare the hosts that gpu_health has read, and print their findings
  author: The gpufleet.stack maintainers (@gpufleet)
  extends_documentation_fragment: gpufleet.stack.attributes
  description: Groups equal hosts, and publishes the artifact C(health).

RETURN:
  faulty:
    description: The hosts that have a fault.
    returned: success
    type: list
    elements: str
  unread:
    description: The hosts that were unreachable, or on which the check failed.
    returned: success
    type: list
    elements: str

EXAMPLES: |
  - name: Summary
    gpufleet.stack.health_summary:
    run_once: true
