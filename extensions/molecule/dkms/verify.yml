---
- name: Check what DKMS built
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Query DKMS, the module and apt
      ansible.builtin.command: "{{ item }}"
      loop:
        - dkms status
        - modinfo -k {{ nvidia_driver_kernel }} -F vermagic nvidia-current nvidia-current-uvm
        - apt-mark showhold
      register: outputs
      changed_when: false

    - name: The modules are built for that kernel, and the set is held
      ansible.builtin.assert:
        that:
          - outputs.results[0].stdout is match('nvidia-current/535.*installed')
          - outputs.results[1].stdout.count(nvidia_driver_kernel) == 2
          - outputs.results[2].stdout_lines is superset(['libcuda1', 'nvidia-kernel-dkms', 'nvidia-smi'])
        success_msg: "{{ outputs.results[0].stdout }}"
