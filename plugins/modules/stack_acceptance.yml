---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# An internal action. ansible-doc does not list a sidecar file that has no module.
DOCUMENTATION:
  module: stack_acceptance
  short_description: Run one stage of the role acceptance
  author: The gpufleet.stack maintainers (@gpufleet)
  extends_documentation_fragment: gpufleet.stack.attributes
  description: Reads the role's variables. Each stage must end on all hosts before the next one starts.
  options:
    stage:
      description: The stage.
      type: str
      required: true
      choices:
        start: Start measuring the idle GPUs in the background.
        collect: Wait for that.
        start_round: Pair the hosts, and start their all-reduce in the background.
        collect_round: Wait for that.
        evaluate: Compare and store the host's results, and fail if it has a fault.
        summarize: Print and publish the results of all hosts.

EXAMPLES: |
  - name: Summary
    gpufleet.stack.stack_acceptance:
      stage: summarize
    run_once: true
