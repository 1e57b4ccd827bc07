---
- name: Link cuDNN {{ item }}
  gpufleet.stack.cudnn_symlink:
    src: /srv/cudnn
    version: "{{ item }}"

- name: Build and run, and check that no link points to another version
  ansible.builtin.shell:  # noqa: risky-shell-pipe
    cmd: |
      set -e
      gcc /tmp/version.c -I/usr/local/cuda/include -L/usr/local/cuda/lib64 -lcudnn -o /tmp/version
      /tmp/version
      find /usr/local/cuda /usr/include -name '*cudnn*' -type l -printf '%l\n' | cut -d/ -f4 | sort -u | wc -l
  register: built
  changed_when: false
  failed_when: built.rc != 0 or built.stdout_lines != [item, '1']
