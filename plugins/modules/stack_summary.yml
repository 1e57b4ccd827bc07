---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# An internal action. ansible-doc does not list a sidecar file that has no module.
DOCUMENTATION:
  module: stack_summary
  short_description: Print each host's result at the end of a playbook
  author: The gpufleet.stack maintainers (@gpufleet)
  extends_documentation_fragment: gpufleet.stack.attributes
  description: Groups equal hosts, and publishes the artifact of M(gpufleet.stack.stack_artifacts).
  options:
    message:
      description: What to print in place of the hosts' results.
      type: raw

EXAMPLES: |
  - name: Summary
    gpufleet.stack.stack_summary:
    run_once: true
