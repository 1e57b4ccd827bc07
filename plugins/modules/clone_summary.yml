---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# An internal action. ansible-doc does not list a sidecar file that has no module.
DOCUMENTATION:
  module: clone_summary
  short_description: Print each host's result at the end of clone.yml
  author: The gpufleet.stack maintainers (@gpufleet)
  description: Groups equal hosts, and publishes the artifact C(gpufleet.clones) for ansible-runner and AWX.
  extends_documentation_fragment: gpufleet.stack.attributes

EXAMPLES: |
  - name: Summary
    gpufleet.stack.clone_summary:
    run_once: true
