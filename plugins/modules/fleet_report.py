#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Documentation of the action plugin of the same name. It runs only on the controller."""

DOCUMENTATION = r"""
module: fleet_report
short_description: Write the fleet's report on the controller
version_added: 0.1.0
description:
  - Writes C(report.json), its schema and C(report.html) for all hosts of the play, prints the findings, and
    publishes the report for ansible-runner. Run it once.
  - Writes a CycloneDX SBOM into C(sbom/) for each distinct package list, and deletes those of an earlier report.
  - The files are the run's output, so they are written in check mode too, and are no change.
  - With C(--check), C(selected.limit) is neither written nor deleted, since later runs act on it.
  - A file of the same name that was edited, or is not from an earlier report, is moved to a backup with a warning.
author: The gpufleet.stack maintainers (@gpufleet)
extends_documentation_fragment: gpufleet.stack.attributes
options:
  results:
    description:
      - The names of the variables in which each host has registered M(gpufleet.stack.host_report) and the tasks
        that precede it. The last one that was not skipped counts.
    type: list
    elements: str
    default: []
  merge:
    description:
      - Report directories or C(report.json) files to merge, in place of O(results). They may contain wildcards.
      - Each host of the play is taken from the newest report that has it. A host that none has is C(unread).
    type: list
    elements: str
  saved_facts:
    description:
      - Evaluate each host that has C(stack_saved_facts) set from its files in C(stack_facts_dir), without O(results).
      - For a large fleet this is much faster than one task per host.
    type: bool
    default: false
  dest:
    description: The output directory. By default ansible-runner's artifact directory, or else C(./reports).
    type: path
  query:
    description:
      - A JMESPath query on the report that returns hosts or their names. They are written to C(selected.limit).
      - It may use the functions C(older(a, b)) and C(version_matches(version, constraint)), which compare versions.
    type: str
"""

EXAMPLES = r"""
- name: Read each host
  gpufleet.stack.host_report:
  register: compared
  ignore_unreachable: true

- name: Write the report, and list the hosts whose driver is older than planned
  gpufleet.stack.fleet_report:
    results: [compared]
    query: hosts[?parts.driver.drift=='older']
  run_once: true
"""

RETURN = r"""
summary:
  description: The findings and the files' paths, as lines of text.
  returned: success
  type: list
  elements: str
selected:
  description: The hosts that the query selected.
  returned: with a query
  type: list
  elements: str
ansible_stats:
  description: Under C(data.gpufleet), the C(report) and C(selected).
  returned: success
  type: dict
"""
