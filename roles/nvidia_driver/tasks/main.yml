---
- name: Apply
  ansible.builtin.import_tasks: apply.yml

- name: Reboot, if that is needed and allowed and no job is running
  ansible.builtin.include_tasks: reboot.yml
  when: stack_reboot_required and nvidia_driver_allow_reboot | bool and not __nvidia_driver_result.busy and not ansible_check_mode
