---
- name: Load the bundle
  ansible.builtin.import_role:
    name: gpufleet.stack.executor
    tasks_from: load_bundle

- name: Gather facts
  gpufleet.stack.image_build:
    stage: facts

- name: Group the hosts by image
  gpufleet.stack.image_build:
    stage: group
  register: __image_groups
  run_once: true  # noqa: run-once[task]

- name: Create the image once for the hosts that share it
  when: inventory_hostname in __image_groups.builders
  block:
    - name: Plan the image
      gpufleet.stack.image_build:
        stage: plan
      register: __image_plan

    - name: Build and verify
      when: not __image_plan.current and not ansible_check_mode
      block:
        - name: Apply the pending operations
          ansible.builtin.import_role:
            name: gpufleet.stack.executor

        - name: Commit the container
          gpufleet.stack.image_build:
            stage: commit

        - name: Verify
          ansible.builtin.import_role:
            name: gpufleet.stack.executor
            tasks_from: verify

    - name: Tag and publish the image
      gpufleet.stack.image_build:
        stage: publish
      when: __image_plan.current or not ansible_check_mode
  always:
    - name: Remove the container
      gpufleet.stack.image_build:
        stage: cleanup

- name: Load the image on the host
  gpufleet.stack.image_build:
    stage: load
  when: image_load | default(false) | bool
