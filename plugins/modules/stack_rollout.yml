---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# An internal action. ansible-doc does not list a sidecar file that has no module.
DOCUMENTATION:
  module: stack_rollout
  short_description: Run one stage of a drain, an upgrade or a rollback
  author: The gpufleet.stack maintainers (@gpufleet)
  extends_documentation_fragment: gpufleet.stack.attributes
  description: The stages set C(ansible_facts.stack_outcome), and publish it as C(gpufleet.rollout.<host>).
  options:
    stage:
      description: What to do.
      type: str
      required: true
      choices:
        start: Validate the drain settings, and give the host its first state.
        check_drain: Validate the drain settings, and set C(drain_unfinished).
        drain: Skip a busy host, or create the drain marker.
        wait: Wait for the GPU jobs, and set C(drain_jobs).
        drain_without_hooks: Replaces C(drain) and C(wait) in an upgrade or rollback that runs no hook.
        resume: Delete the drain marker.
        prepare_upgrade: Plan, and decide whether the host needs an upgrade.
        verify_upgrade: Run the plan's checks.
        prepare_rollback: Decide whether the host needs a rollback.
        restore: Restore the environments, and schedule the earlier plan's pending operations.
        verify_rollback: Run the checks of the restored stack.
        reject: Record a failure that precedes every change.
        fail: Record any other failure.
        summarize: Print the states of all hosts.
    to:
      description: The target stack, as in M(gpufleet.stack.stack_rollback).
      type: str
    cause:
      description: The result of the task that failed.
      type: dict

EXAMPLES: |
  - name: Summary
    gpufleet.stack.stack_rollout:
      stage: summarize
    run_once: true
