---
- name: Plan WML CE
  ansible.builtin.include_role:
    name: gpufleet.stack.plan
  vars:
    plan_overrides: "{{ wmlce_frameworks | combine({'profile': 'wmlce', 'wmlce': wmlce_release}) }}"

- name: Install and verify it
  ansible.builtin.include_role:
    name: gpufleet.stack.provision
