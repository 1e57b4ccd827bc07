---
- name: Fetch a Python for each architecture
  gpufleet.stack.stack_bundle:
    state: fetched
    machines: "{{ bundle_machines }}"

- name: Write the bundle
  ansible.builtin.import_tasks: write.yml
