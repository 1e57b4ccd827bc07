---
- name: Ask Slurm for the node's state and its reason
  ansible.builtin.command:
    argv: [sinfo, --all, --noheader, --Node, --nodes, "{{ inventory_hostname_short }}", --format, "%T %E"]
  become: true  # PrivateData may hide nodes from other users
  register: __drain_node
  changed_when: false
  failed_when: __drain_node.rc != 0 or __drain_node.stdout == ""  # sinfo prints nothing for an unknown node
