---
- name: Read the node's process and credentials
  ansible.builtin.shell: &state grep . /etc/h2o3/client/sudoer.login && systemctl show --property=MainPID h2o3
  become: true
  register: before
  changed_when: false

- name: Run the service's role
  ansible.builtin.include_role:
    name: gpufleet.stack.h2o_service

- name: Read them again
  ansible.builtin.shell: *state
  become: true
  register: after
  changed_when: false

- name: Check the process, and that the credentials are unchanged
  ansible.builtin.assert:
    that:
      - (after.stdout_lines[-1] != before.stdout_lines[-1]) == restarts
      - after.stdout_lines[:-1] == before.stdout_lines[:-1]
