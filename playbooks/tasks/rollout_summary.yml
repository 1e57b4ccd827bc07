---
# The roles rescue every failure, since Ansible would end the run without a summary if a whole batch failed.
- name: Set the exit status, and summarize
  block:
    - name: Fail the hosts that need attention
      ansible.builtin.fail:
        msg: The host's state is {{ ansible_facts.stack_outcome.state }}. The summary has the details.
      when: __rollout_failed
  always:
    - name: Summary
      gpufleet.stack.stack_rollout:
        stage: summarize
      run_once: true  # noqa: run-once[task]
