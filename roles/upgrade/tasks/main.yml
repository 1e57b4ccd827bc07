---
- name: Prepare
  ansible.builtin.import_tasks: prepare.yml

- name: Select the hosts to upgrade
  ansible.builtin.include_tasks: "{{ __rollout_tasks }}"
  when: ansible_facts.stack_outcome.state == 'waiting'
