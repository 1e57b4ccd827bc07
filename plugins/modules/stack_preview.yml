---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# An internal action. ansible-doc does not list a sidecar file that has no module.
DOCUMENTATION:
  module: stack_preview
  short_description: Plan for all hosts of the play, and describe the changes
  author: The gpufleet.stack maintainers (@gpufleet)
  extends_documentation_fragment: gpufleet.stack.attributes
  description: It contacts no host. Run it once, in check mode.
  options:
    result:
      description: The variable that holds the result of C(stack_read_host), unless facts are saved.
      type: str
      required: true
    group:
      description: The group to which the hosts without a plan are added, with one other host.
      type: str
      required: true

EXAMPLES: |
  - name: Plan and solve
    gpufleet.stack.stack_preview:
      result: host
      group: summary_hosts
    run_once: true
