---
- name: Group the hosts by image
  gpufleet.stack.image_build:
    stage: group
  register: __image_groups
  run_once: true  # noqa: run-once[task]

- name: Fetch what the image needs
  gpufleet.stack.image_build:
    stage: prefetch
  when: inventory_hostname in __image_groups.builders
