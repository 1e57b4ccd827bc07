---
- name: Install the OS's R and what its packages need
  gpufleet.stack.os_packages:
    names: "{{ r_os_packages }}"
    by_os: "{{ __r_from_os if r_source == 'os' else {} }}"
  become: true
  when: r_source == 'os' or r_os_packages | length > 0

- name: Install conda's R
  gpufleet.stack.conda_env:
    prefix: "{{ r_prefix }}"
    packages: ["r-base={{ r_version }}"]
  when: r_source == 'conda'

- name: Install and load R packages
  gpufleet.stack.r_packages:
    rscript: "{{ r_rscript }}"
    packages: "{{ r_packages }}"
  become: "{{ true if r_source == 'os' else omit }}"
