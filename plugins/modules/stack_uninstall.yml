---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# An internal action. ansible-doc does not list a sidecar file that has no module.
DOCUMENTATION:
  module: stack_uninstall
  short_description: Run one stage of the playbook uninstall
  author: The gpufleet.stack maintainers (@gpufleet)
  extends_documentation_fragment: gpufleet.stack.attributes
  description: Removes what the host's records prove that this collection created.
  options:
    stage:
      description: V(remove) leaves the private Python to V(remove_python), since modules may run on it.
      type: str
      choices: [remove, remove_python, summarize]
      default: remove
    python_paths:
      description: For V(remove_python), the C(python_paths) that V(remove) returned.
      type: list
      elements: str
      default: []
    result:
      description: For V(summarize), the name of the variable in which each host registered the result of V(remove).
      type: str

EXAMPLES: |
  - name: Remove the stack
    gpufleet.stack.stack_uninstall:
