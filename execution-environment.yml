---
# An image for AWX and ansible-runner, with the collection as it is in this checkout:
#   ansible-builder build --tag gpufleet-ee
version: 3

images:
  base_image:
    name: docker.io/redhat/ubi9:latest

dependencies:
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core>=2.21
  ansible_runner:
    package_pip: ansible-runner
  galaxy:  # ansible-builder takes its dependencies from meta/execution-environment.yml
    collections:
      - {name: /build/stack, type: dir}

additional_build_files:
  - {src: COPYING, dest: stack}
  - {src: README.md, dest: stack}
  - {src: galaxy.yml, dest: stack}
  - {src: requirements.txt, dest: stack}
  - {src: meta, dest: stack/meta}
  - {src: playbooks, dest: stack/playbooks}
  - {src: plugins, dest: stack/plugins}
  - {src: roles, dest: stack/roles}
