---
- name: Load the bundle
  gpufleet.stack.stack_bundle:
    path: "{{ stack_bundle }}"
  run_once: true  # noqa: run-once[task]
  when: stack_bundle | default('', true) | length > 0
