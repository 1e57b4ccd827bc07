---
# What ansible-builder installs into an execution environment that has this collection.
version: 1
dependencies:
  python: requirements.txt
  system: meta/bindep.txt
