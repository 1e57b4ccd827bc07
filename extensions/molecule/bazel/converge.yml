---
- name: Compile Bazel on one host, and give it to the other afterwards
  hosts: all
  gather_facts: false
  serial: 1
  tasks:
    - name: Bootstrap Bazel
      gpufleet.stack.bazel_bootstrap:
        version: 4.2.3
        compile: true
        java_home: /usr/lib/jvm/default-java
        env:
          EXTRA_BAZEL_ARGS: --compilation_mode=fastbuild
          BAZEL_LINKOPTS: -lstdc++:-lm
          LC_ALL: C
