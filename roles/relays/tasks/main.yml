---
- name: Find the relays
  gpufleet.stack.stack_relays:
    stage: select
  run_once: true  # noqa: run-once[task]
  register: __relays_selection

- name: Set up the store's server
  gpufleet.stack.stack_relays:
    stage: server
    peer: "{{ __relays_selection.peer }}"
  run_once: true  # noqa: run-once[task]
  when: __relays_selection.needs_server and __relays_selection.serves_hosts

- name: Set up or remove the relay
  gpufleet.stack.stack_relays:
    stage: relay
  when: inventory_hostname in __relays_selection.relays

- name: Serve the export for researchers
  gpufleet.stack.stack_relays:
    stage: export
    peer: "{{ __relays_selection.peer }}"
  run_once: true  # noqa: run-once[task]
  when: __relays_selection.needs_server

- name: Remove the store's server
  gpufleet.stack.stack_relays:
    stage: cleanup
  run_once: true  # noqa: run-once[task]
  when: not __relays_selection.needs_server
