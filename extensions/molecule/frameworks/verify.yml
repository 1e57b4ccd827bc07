---
- name: Verify as a user would
  ansible.builtin.import_playbook: gpufleet.stack.verify

- name: Hold the results to the plan
  hosts: all
  gather_facts: false
  vars:
    result: "{{ stack_verified.checks | selectattr('name', '==', stack_profile) | first }}"
    check: "{{ stack_plan.checks | selectattr('name', '==', stack_profile) | first }}"
  tasks:
    - name: Run the check that a GPU host would get
      gpufleet.stack.stack_verify:
        checks: ["{{ check | combine({'args': ['gpu']}) }}"]
      register: as_gpu_host
      failed_when: false

    - name: The planned release convolves, and would fail on a GPU host
      ansible.builtin.assert:
        quiet: true
        that:
          - stack_verified.verified
          - result.figures.version.startswith(stack_plan.versions[stack_profile] ~ '.')
          - "'CPU-only build' in as_gpu_host.msg"
