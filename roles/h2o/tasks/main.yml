---
- name: Install H2O and its clients
  gpufleet.stack.h2o_install:
    version: "{{ h2o_version }}"
    source: "{{ h2o_source }}"
    src: "{{ h2o_src or omit }}"
    checksum: "{{ h2o_checksum or omit }}"
    dest: "{{ h2o_dest }}"
    rscript: "{{ h2o_rscript or omit }}"
    python: "{{ h2o_python or omit }}"
    java: "{{ h2o_java or omit }}"
