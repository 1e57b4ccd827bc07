---
- name: Prepare
  block:
    - name: Validate the settings
      ansible.builtin.import_role:
        name: gpufleet.stack.drain
        tasks_from: validate

    - name: Load the bundle
      ansible.builtin.import_role:
        name: gpufleet.stack.executor
        tasks_from: load_bundle

    - name: Plan the upgrade
      gpufleet.stack.stack_rollout:
        stage: prepare_upgrade
  rescue:
    - name: Record the failure
      gpufleet.stack.stack_rollout:
        stage: reject
        cause: "{{ ansible_failed_result | default({'msg': 'Cannot load stack_bundle'}) }}"  # run_once sets it for one host
