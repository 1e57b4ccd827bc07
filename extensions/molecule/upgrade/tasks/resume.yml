---
- name: Log the resume, with the release that jobs will get
  ansible.builtin.shell: echo resume $(~/gpufleet/envs/base/bin/app) >> ~/hooks.log
  changed_when: true
