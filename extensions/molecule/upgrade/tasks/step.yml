---
- name: Run {{ step.playbook }}  # noqa: run-once[task]
  ansible.builtin.command:
    argv: "{{ ['ansible-playbook', step.playbook, '-i', inventory_dir, '-e', step.vars | to_json] + step.flags | default([]) }}"
  delegate_to: localhost
  run_once: true
  register: playbook_run
  changed_when: true
  failed_when: (playbook_run.rc != 0) != step.fails or step.output | reject('in', playbook_run.stdout) | list | length > 0

- name: Read the host's release and hook log
  ansible.builtin.shell: ~/gpufleet/envs/base/bin/app; touch ~/hooks.log; cat ~/hooks.log; rm ~/hooks.log
  register: actual
  changed_when: true

- name: Compare its release and its hooks' log
  ansible.builtin.assert:
    quiet: true
    that: actual.stdout_lines == step.expected[inventory_hostname]
    fail_msg: "{{ actual.stdout_lines }} after {{ playbook_run.stdout }}"
