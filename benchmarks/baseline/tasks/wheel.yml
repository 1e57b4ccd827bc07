---
- name: Copy the source
  ansible.builtin.copy:
    src: "{{ source }}"
    dest: "{{ root }}/source.tar.gz"
    mode: "0644"

- name: Build and install the wheel
  ansible.builtin.command:
    argv: ["{{ root }}/envs/main/bin/pip", install, --no-index, "{{ root }}/source.tar.gz"]
    creates: "{{ root }}/envs/main/lib/python3.12/site-packages/answer.so"
