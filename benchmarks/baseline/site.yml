---
- name: Provision a GPU host
  hosts: all
  gather_subset: [min]
  tasks:
    - name: Install NVIDIA's software
      become: true
      block:
        - name: Add the repositories
          ansible.builtin.deb822_repository:
            name: "{{ item.key }}"
            uris: "{{ item.value.url }}"
            suites: /
            signed_by: "{{ item.value.key }}"
          loop: "{{ repositories | dict2items }}"
          register: added

        - name: Keep nouveau out
          ansible.builtin.copy:
            content: "blacklist nouveau\noptions nouveau modeset=0\n"
            dest: /etc/modprobe.d/nouveau.conf
            mode: "0644"

        - name: Install the driver, the toolkit and the libraries
          ansible.builtin.apt:
            name: "{{ nvidia_packages }}"
            update_cache: "{{ added is changed }}"

        - name: Hold the driver
          ansible.builtin.dpkg_selections:
            name: "{{ nvidia_packages[0] }}"
            selection: hold

        - name: Enable the persistence daemon
          ansible.builtin.systemd_service:
            name: nvidia-persistenced
            enabled: true

    - name: Install conda and the environments
      ansible.builtin.import_tasks: tasks/envs.yml

    - name: Configure conda
      ansible.builtin.copy:
        content: "channels: [{{ channel }}]\n"
        dest: "{{ root }}/.condarc"
        mode: "0644"

    - name: Install the wheel
      ansible.builtin.import_tasks: tasks/wheel.yml

    - name: Verify
      ansible.builtin.command:
        argv: ["{{ root }}/envs/main/bin/python", "-", numpy]
        stdin: "{{ lookup('ansible.builtin.file', science_check) }}"
      changed_when: false
