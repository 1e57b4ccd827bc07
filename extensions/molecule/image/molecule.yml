---
# image.yml with podman: the real PyTorch from conda-forge, built with no network in the container.
platforms:
  - name: first
    packages: &podman [podman, runc]
  - name: second
    packages: *podman
