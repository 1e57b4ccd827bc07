---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# An internal action. ansible-doc does not list a sidecar file that has no module.
DOCUMENTATION:
  module: stack_apply
  short_description: Apply one operation of a host's plan
  author: The gpufleet.stack maintainers (@gpufleet)
  extends_documentation_fragment: gpufleet.stack.attributes
  description: The task that role C(gpufleet.stack.executor) runs for each pending operation.
  options:
    title:
      description: The operation, as C(stack_inspect) names it.
      type: str
      required: true

EXAMPLES: |
  - name: Run the checks
    gpufleet.stack.stack_apply:
      title: Run the checks
