---
# A task that is skipped on each host still starts one process per host, so a play that reads hosts begins with this.
- name: Contact no host if all facts are saved
  ansible.builtin.meta: end_play
  when: lookup('gpufleet.stack._all_facts_saved')
