---
- name: Reject local users who are not in `users`
  hosts: all
  gather_facts: false
  vars:
    bin: /home/sudoer/gpufleet/envs/h2o-r/bin
    clients:
      - ["{{ bin }}/python", -c, "import h2o, runpy; runpy.run_path('/etc/h2o3/client/connect.py'); print(h2o.cluster().version)"]
      - ["{{ bin }}/Rscript", -e, "source('/etc/h2o3/client/connect.R')"]
  tasks:
    - name: List the listening sockets of the service
      ansible.builtin.shell: |
        set -o pipefail
        runuser -u h2o -- ss --listening --tcp --udp --numeric --processes | awk '/"java"/ {sub(".*:", "", $5); print $1, $5}'
      args:
        executable: /bin/bash
      become: true
      register: sockets
      changed_when: false
      failed_when: sockets.stdout_lines | sort != ['tcp 54321', 'tcp 54322']

    - name: Connect to both ports without credentials
      ansible.builtin.command:
        argv: [runuser, -u, nobody, --, python3, "-", "{{ bin }}/openssl"]
        stdin: "{{ lookup('file', 'unauthenticated.py') }}"
      become: true
      register: responses
      changed_when: false

    - name: Check that both ports reject the user
      ansible.builtin.assert:
        that:
          - (responses.stdout | from_json).statuses == [401, 401, 401, 401]
          - not (responses.stdout | from_json).handshake

    - name: Check that H2O rejected the certificate
      ansible.builtin.command: journalctl --unit=h2o3 --grep=SSLHandshakeException
      become: true
      changed_when: false

    - name: Run the Python client as a user without credentials
      ansible.builtin.command:
        argv: "{{ ['runuser', '-u', 'nobody', '--'] + clients[0] }}"
      become: true
      register: rejected
      changed_when: false
      failed_when: "'You have no credentials for H2O' not in rejected.stderr"

    - name: Run both clients as a user in `users`
      ansible.builtin.command:
        argv: "{{ ['runuser', '-u', 'user', '--'] + item }}"
      loop: "{{ clients }}"
      become: true
      register: accepted
      changed_when: false
      failed_when: accepted.rc != 0 or '3.44.0.3' not in accepted.stdout
      when: inventory_hostname == 'single'
