---
# The base profile from the real conda-forge, on hosts that reach no index.
platforms:
  - name: unprivileged
    user: user
  - name: shared
    user: sudoer
    vars:
      ansible_become: true
      stack_root: /opt/gpufleet
  - name: pythonless
    script: rm /usr/bin/python3*
