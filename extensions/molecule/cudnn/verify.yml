---
- name: Compile, link and run against each version in turn
  hosts: all
  gather_facts: false
  tasks:
    - name: Write a program that compares the headers with the library
      ansible.builtin.copy:
        dest: /tmp/version.c
        mode: "0644"
        content: |
          #include <stdio.h>
          #include <cudnn.h>
          int main(void) {
              printf("%d.%d.%d\n", CUDNN_MAJOR, CUDNN_MINOR, CUDNN_PATCHLEVEL);
              return cudnnGetVersion() != CUDNN_VERSION;
          }

    - name: Switch and build
      ansible.builtin.include_tasks: tasks/build.yml
      loop: [8.9.7, 9.1.0]

    - name: Omit the version
      gpufleet.stack.cudnn_symlink:
        src: /srv/cudnn
      register: several
      failed_when: several.msg is not search('(?s)8.9.7 .conda.*9.1.0 .pip')

    - name: Request a build for another CUDA
      gpufleet.stack.cudnn_symlink:
        src: /srv/cudnn
        version: 7.6.5
      register: mismatch
      failed_when: mismatch.msg is not search('only builds for another major version')

    - name: Declare the toolkit to be the CUDA of cuDNN 7
      ansible.builtin.copy:
        dest: /usr/local/cuda/version.txt
        mode: "0644"
        content: CUDA Version 10.2.89

    - name: Switch to cuDNN 7 and build
      ansible.builtin.include_tasks: tasks/build.yml
      loop: [7.6.5]

    - name: Remove the links
      gpufleet.stack.cudnn_symlink:
        state: absent

    - name: No link remains
      ansible.builtin.command: find /usr/local/cuda /usr/include -name '*cudnn*'
      register: remaining
      changed_when: false
      failed_when: remaining.stdout != ''
