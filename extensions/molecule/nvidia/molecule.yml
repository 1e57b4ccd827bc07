---
# The plan's NVIDIA layer through real apt and real dnf. The packages are mocks; fixtures.py adds the hosts.
platforms: []
