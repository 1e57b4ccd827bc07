---
- name: Check the layer, switch branch, and serve a wrong key
  hosts: all
  gather_facts: false
  become: true
  vars:
    apt: "{{ inventory_hostname == 'ubuntu2204' }}"
    list_packages: "{{ 'dpkg -l | grep ^.i' if apt else 'rpm -qa' }}"
  tasks:
    - name: The first run left a working driver, whose held packages an upgrade does not change
      ansible.builtin.shell:  # noqa: risky-shell-pipe
        cmd: |
          set -e
          {{ 'apt-get -y dist-upgrade' if apt else 'dnf -y upgrade' }}
          nvidia-smi --query-gpu=all | grep 570.86.15
          systemctl is-active nvidia-persistenced
          systemctl show -p ExecStart nvidia-persistenced | grep ' --persistence-mode'
          grep -x 'blacklist nouveau' /etc/modprobe.d/*
          grep 9.8.0 /usr/local/cuda/lib64/libcudnn.so.9
          grep 'MINOR 8' /usr/local/cuda-12.8/include/cudnn_version.h
          grep cuda12.8 /usr/lib/libnccl.so.2.26.2
          nvidia-ctk --version
          grep -r 'Disabled by gpufleet' {{ '/etc/apt/sources.list.d/cuda.list' if apt else '/etc/yum.repos.d/cuda.repo' }}
      changed_when: false

    - name: Switch to the next branch, with the other kernel module
      ansible.builtin.include_role:
        name: gpufleet.stack.nvidia_driver
      vars:
        nvidia_driver_version: "580"
        nvidia_driver_module: proprietary

    - name: List the packages, and the transactions that touched the new branch
      ansible.builtin.shell:  # noqa: command-instead-of-shell
        cmd: "{{ item }}"
      loop:
        - "{{ list_packages }}"
        - "{{ 'grep -c ^Commandline.*=580 /var/log/apt/history.log' if apt else count_dnf }}"
      vars:
        count_dnf: rpm -qa --qf '%{VERSION} %{INSTALLTID}\n' | grep ^580 | sort -u | wc -l
      register: listed
      changed_when: false

    - name: One transaction left nothing of the old branch, and the reboot is reported
      ansible.builtin.assert:
        that:
          - "'580.82.07' in listed.results[0].stdout"
          - "'570.86.15' not in listed.results[0].stdout"
          - listed.results[1].stdout == '1'
          - stack_reboot_required

    - name: Expect another key than the mirror serves
      gpufleet.stack.nvidia_stack:
        repo: true
      vars:
        other: {fingerprint: "{{ '0123456789' * 4 }}"}
        stack_catalogue: {nvidia_repos: {keys: {deb: "{{ other }}", rpm: "{{ other }}"}}}
      register: rejected
      failed_when: "'Cannot trust the key' not in rejected.msg | default('')"

    - name: The host has no trace of that key
      ansible.builtin.command: grep -r 01234567890123456789 /etc/apt /etc/yum.repos.d
      register: mentions
      changed_when: false
      failed_when: mentions.stdout != ''
