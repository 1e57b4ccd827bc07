---
- name: End this phase of the rollout
  ansible.builtin.meta: end_play
