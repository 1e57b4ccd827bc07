---
- name: Link cuDNN 8
  hosts: all
  gather_facts: false
  tasks:
    - name: Link it
      gpufleet.stack.cudnn_symlink:
        src: /srv/cudnn
        version: "8"
        include_dir: /usr/include
