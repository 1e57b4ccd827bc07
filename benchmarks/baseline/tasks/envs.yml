---
- name: Unpack micromamba
  ansible.builtin.unarchive:
    src: "{{ channel }}/linux-64/{{ micromamba_package }}"
    dest: "{{ root }}"
    include: [bin/micromamba]
    remote_src: true
    creates: "{{ root }}/bin/micromamba"

- name: Create the environments
  ansible.builtin.command:
    argv: "{{ [root ~ '/bin/micromamba', 'create', '-qy', '-c', channel, '-p', root ~ '/envs/' ~ item.key] + item.value }}"
    creates: "{{ root }}/envs/{{ item.key }}/conda-meta/history"
  loop: "{{ envs | dict2items }}"
