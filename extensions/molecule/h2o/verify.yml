---
- name: Use the cluster
  hosts: analytics
  gather_facts: false
  vars:
    url: https://{{ ansible_host }}:54321
    password: "{{ (credentials.content | b64decode).splitlines()[1] }}"
    certificate: "{{ molecule_ephemeral_directory }}/{{ inventory_hostname }}.pem"
    molecule_ephemeral_directory: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}"
    report_directory: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}/reports/h2o"
  tasks:
    - name: Read the remote user's credentials
      ansible.builtin.slurp:
        src: /etc/h2o3/client/sudoer.login
      register: credentials

    - name: Fetch the certificate and the cluster plot
      ansible.builtin.fetch:
        src: "{{ item.src }}"
        dest: "{{ item.dest }}"
        flat: true
      loop:
        - {src: /etc/h2o3/client/certificate.pem, dest: "{{ certificate }}"}
        - {src: ~/gpufleet/h2o/clusters.png, dest: "{{ report_directory }}/clusters-{{ inventory_hostname }}.png"}

    - name: Expect status 401 without the password, over verified TLS
      ansible.builtin.uri:
        url: "{{ url }}{{ item.path }}"
        headers: "{{ item.headers | default({}) }}"
        ca_path: "{{ certificate }}"
        use_proxy: false
        status_code: 401
      delegate_to: localhost
      loop:
        - path: /3/Cloud
        - path: /flow/index.html
        - {path: /3/Cloud, headers: {Authorization: "Basic {{ 'h2o:wrong' | b64encode }}"}}

    - name: Authenticate with the password
      ansible.builtin.uri:
        url: "{{ url }}/3/Cloud"
        url_username: h2o
        url_password: "{{ password }}"
        force_basic_auth: true
        ca_path: "{{ certificate }}"
        use_proxy: false
      delegate_to: localhost
      register: cloud
      failed_when: cloud.json.cloud_size != 2 or not cloud.json.internal_security_enabled

    - name: Read the command line of the service's user
      ansible.builtin.shell: |
        process=/proc/$(systemctl show --property=MainPID --value h2o3)
        stat --format=%U "$process" && tr '\0' ' ' < "$process/cmdline"
      become: true
      register: process
      changed_when: false

    - name: Check the account, and that the heap is half of each host's memory
      ansible.builtin.assert:
        that:
          - process.stdout_lines[0] == 'h2o'
          - "('-Xmx1536m' if inventory_hostname == 'first' else '-Xmx2048m') in process.stdout"

    - name: Collect every command line, every log, and all that another user can read
      ansible.builtin.shell: |
        cat /proc/[0-9]*/cmdline /var/lib/h2o3/ice/h2ologs/*
        journalctl
        su user -c 'cat /etc/systemd/system/h2o3.service /etc/h2o3/*/*'
      become: true
      register: exposed
      changed_when: false
      failed_when: false

    - name: Check that no secret is there
      ansible.builtin.assert:
        that:
          - "'Cloud of size 2 formed' in exposed.stdout and 'BEGIN CERTIFICATE' in exposed.stdout"
          - password not in exposed.stdout
          - password | hash('md5') not in exposed.stdout
          - "'PRIVATE KEY' not in exposed.stdout"

    - name: Connect from Python, and check that no frame or model is left
      ansible.builtin.command:
        argv:
          - ~/gpufleet/envs/h2o-r/bin/python
          - -c
          - |
            import h2o, runpy
            runpy.run_path("/etc/h2o3/client/connect.py")
            print(h2o.__version__, h2o.cluster().version, h2o.cluster().cloud_size, len(h2o.frames()["frames"]), len(h2o.models()))
      register: python
      changed_when: false
      failed_when: "'3.44.0.3 3.44.0.3 2 0 0' not in python.stdout_lines"

    - name: See both nodes in Flow, in a browser
      ansible.builtin.command:
        argv: "{{ [ansible_playbook_python, playbook_dir ~ '/flow.py', url, report_directory ~ '/flow.png'] + nodes }}"
        stdin: "{{ password }}"
      vars:
        nodes: "{{ groups.analytics | map('extract', hostvars, 'ansible_host') | product([':54321']) | map('join') }}"
      delegate_to: localhost
      when: inventory_hostname == 'first'
      changed_when: false
