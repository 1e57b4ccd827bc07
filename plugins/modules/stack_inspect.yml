---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# An internal action. ansible-doc does not list a sidecar file that has no module.
DOCUMENTATION:
  module: stack_inspect
  short_description: Plan for a host, and find its pending operations
  author: The gpufleet.stack maintainers (@gpufleet)
  extends_documentation_fragment: gpufleet.stack.attributes
  description:
    - The first task of the collection's roles. Role C(gpufleet.stack.executor) then applies the pending operations.
    - It changes nothing, except that it installs the private Python on a host that needs it.
  options:
    roles:
      description: The roles whose operations run. By default, those of the plan.
      type: list
      elements: str
    plan:
      description: Where the plan comes from.
      type: str
      choices:
        new: Gather facts and plan.
        reuse: Use C(stack_plan) if the host has one, and otherwise plan.
        optional: Use C(stack_plan) if the host has one, and otherwise run O(roles) without a plan.
      default: optional
    overrides:
      description: Values that take precedence over the C(stack_) variables, named without that prefix.
      type: dict
      default: {}
    saved_facts:
      description: Plan for the facts in C(stack_facts_dir), and do not contact the host.
      type: bool
      default: false
    ignore_always_tag:
      description: Select the roles by their own tags, although the task has the tag C(always).
      type: bool
      default: false

EXAMPLES: |
  - name: Inspect the host
    gpufleet.stack.stack_inspect:
      roles: [conda]
