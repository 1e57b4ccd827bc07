---
- name: Find a usable Python on the source host
  gpufleet.stack.host_python:
  delegate_to: "{{ clone_host }}"
  delegate_facts: true
  register: __clone_python
  run_once: true  # noqa: run-once[task]
  # The capture then fails for each host that needs this source, and not for those that have another.
  ignore_unreachable: true
  ignore_errors: true

- name: Capture the environment
  gpufleet.stack.conda_capture:
    prefix: "{{ clone_prefix }}"
    target: "{{ clone_target or omit }}"
  delegate_to: "{{ clone_host }}"
  register: __clone_capture
  when:  # in check mode, either host may have no Python yet
    - __clone_python.interpreter | default('') is not none
    - __clone_host_python.interpreter | default('') is not none

- name: Install the clone
  gpufleet.stack.conda_clone:
    src: "{{ __clone_capture.archive }}"
    checksum: "{{ __clone_capture.checksum }}"
    prefix: "{{ __clone_capture.target }}"
    verify: "{{ clone_verify }}"
  register: __clone_install
  when:
    - __clone_capture.archive | default(none) is not none
    - inventory_hostname != clone_host or __clone_capture.target != __clone_capture.prefix
