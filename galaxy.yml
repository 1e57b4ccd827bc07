---
namespace: gpufleet
name: stack
version: 1.0.0
readme: README.md
authors:
  - The gpufleet.stack maintainers
description: Takes GPU servers on x86_64, Arm and POWER from a bare OS to a verified ML stack.
license:
  - GPL-3.0-or-later
repository: https://git.example.org/gpufleet/stack  # a reserved example URL, until there is a public repository
tags: [linux, infrastructure, tools, gpu, cuda, conda]
build_ignore:
  - ".[!a]*"  # the archive has .ansible-lint, which galaxy-importer reads
  - .ansible
  - "*.tar"
  - "*.tar.*"
  - "*.whl"
  - "*/__pycache__"
  - Makefile
  - ansible.cfg
  - benchmarks
  - build
  - collections
  - context
  - dist
  - execution-environment.yml
  - extensions
  - facts
  - fleet.yml
  - inventory
  - locks
  - pyproject.toml
  - reports
  - site.yml
  - tests
  - tools
