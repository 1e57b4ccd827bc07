---
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# An internal action. ansible-doc does not list a sidecar file that has no module.
DOCUMENTATION:
  module: stack_relays
  short_description: Run one stage of the role relays
  author: The gpufleet.stack maintainers (@gpufleet)
  extends_documentation_fragment: gpufleet.stack.attributes
  description: Reads the role's variables.
  options:
    stage:
      description: The stage.
      type: str
      required: true
      choices:
        select: Find the relays among the play's hosts.
        server: Set up the store's server.
        export: Set up or remove the server for researchers.
        relay: Set up or remove this host's relay.
        cleanup: Remove the servers if no relay is left.
    peer:
      description: The address of a host. The controller's default address is the one from which it reaches that host.
      type: str

EXAMPLES: |
  - name: Find the relays
    gpufleet.stack.stack_relays:
      stage: select
