---
- name: Gather facts and plan
  gpufleet.stack.stack_inspect:
    roles: []
    plan: reuse
    saved_facts: "{{ stack_saved_facts | default(false) | bool }}"

- name: Fetch what the plan needs
  gpufleet.stack.stack_bundle:
    state: fetched

- name: Fetch what each image needs
  ansible.builtin.include_role:
    name: gpufleet.stack.image
    tasks_from: prefetch
  when: bundle_images | bool

- name: Write the bundle
  ansible.builtin.import_tasks: write.yml
  vars:
    __bundle_hosts: "{{ ansible_play_hosts }}"
