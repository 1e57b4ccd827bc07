---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# An internal action. ansible-doc does not list a sidecar file that has no module.
DOCUMENTATION:
  module: stack_read_host
  short_description: Read a host's facts and installed packages for plan.yml
  author: The gpufleet.stack maintainers (@gpufleet)
  extends_documentation_fragment: gpufleet.stack.attributes
  description: It changes nothing on the host. If C(stack_facts_dir) is set, it saves what it read there.

EXAMPLES: |
  - name: Read the facts and the installed packages
    gpufleet.stack.stack_read_host:
    register: host
