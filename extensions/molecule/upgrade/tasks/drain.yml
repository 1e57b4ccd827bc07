---
- name: Log the drain
  ansible.builtin.shell: echo drain >> ~/hooks.log
  changed_when: true

- name: Let the job end soon after
  ansible.builtin.command: >-
    podman --runtime runc exec {{ lab_container }} systemd-run --on-active=15 --timer-property=AccuracySec=1 systemctl stop job
  delegate_to: localhost
  changed_when: true
  when: inventory_hostname == 'gpu1'
