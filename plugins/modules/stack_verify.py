#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Run a host's checks in one round trip."""

DOCUMENTATION = r"""
module: stack_verify
short_description: Run a stack's checks on the host
version_added: 0.1.0
description:
  - Runs every check, in one round trip, and fails if any of them does.
  - A check is a script. It passes if it exits with 0 and prints a line of JSON that has a C(summary).
  - GPU checks do not use a GPU that is running a job.
  - In check mode no script runs, and each check is reported as skipped.
author: The gpufleet.stack maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.stack.attributes
options:
  checks:
    description: The checks, in order.
    type: list
    elements: dict
    suboptions:
      name:
        description: The name in the results.
        type: str
        required: true
      script:
        description: One of the collection's scripts by name, or a file on the controller.
        type: str
        required: true
      args:
        description: The script's arguments.
        type: list
        elements: str
        default: []
      prefix:
        description: The conda environment to activate. Without one the script runs on the host as it is.
        type: str
      program:
        description:
          - The interpreter. By default Python for C(.py), Rscript for C(.R), and otherwise bash.
          - V(host_python) is the Python that runs Ansible's modules, for an environment that may have none.
        type: str
      env:
        description: Environment variables.
        type: dict
        default: {}
      source:
        description: Shell files on the host to source first.
        type: list
        elements: str
        default: []
      files:
        description:
          - Data files, each as C(src) (a URL or a file on the controller) and an optional C(checksum).
          - Each is fetched once into the store. Its key and its path on the host are added to the arguments.
        type: dict
        default: {}
      timeout:
        description: Seconds after which the check fails.
        type: int
        default: 600
      gpu:
        description: The script uses GPUs, so it needs a healthy driver, and sees only the idle ones.
        type: bool
        default: false
  reboot_required:
    description: The driver waits for a reboot, so GPU checks are reported as pending instead of being run.
    type: bool
    default: false
  plan:
    description:
      - The plan that the checks belong to. With it the host records the results under C(stack_root), and if all passed,
        records the stack for rollback.yml. That is not reported as a change.
    type: dict
  applied:
    description: The O(plan) has just been applied, so the host has it even if no environment or driver changed.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Run a kernel on each GPU, and a test of our own in an environment
  gpufleet.stack.stack_verify:
    checks:
      - {name: gpu, script: gpu_kernel.py, gpu: true}
      - {name: training, script: train_one_step.py, prefix: /opt/envs/research, gpu: true}
"""

RETURN = r"""
checks:
  description: >-
    For each check its C(name), C(summary), C(figures), C(seconds) and C(status), which is V(passed), V(failed),
    V(pending) or V(skipped).
  returned: always
  type: list
  elements: dict
verified:
  description: Whether there were checks and all of them passed.
  returned: always
  type: bool
"""
