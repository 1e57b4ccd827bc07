---
- name: Write the bundle
  gpufleet.stack.stack_bundle:
    path: "{{ bundle_path }}"
    state: written
    hosts: "{{ __bundle_hosts | default(omit) }}"
    base: "{{ bundle_base | default(omit, true) }}"
    signing_key: "{{ bundle_signing_key | default(omit, true) }}"
    controller: "{{ bundle_controller }}"
    pip_args: "{{ bundle_pip_args }}"
  register: __bundle_written
  run_once: true  # noqa: run-once[task]
