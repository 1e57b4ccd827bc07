---
- name: Gather facts and plan
  gpufleet.stack.stack_inspect:
    roles: []
    plan: new
    overrides: "{{ plan_overrides }}"
    saved_facts: "{{ plan_from_saved_facts }}"
  register: __plan_inspection

- name: End the play for a host that has no Python in check mode
  ansible.builtin.meta: end_host
  when: __plan_inspection.interpreter | default('') is none
