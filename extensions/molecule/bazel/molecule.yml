---
# Compiles the real Bazel 4.2.3 through bazel_bootstrap. Takes a quarter of an hour on two cores.
platforms:
  - name: first
    user: user
    script: &build_dependencies |
      sed -i 'p; s/^deb /deb-src /' /etc/apt/sources.list
      apt-get update
      apt-get build-dep -y --no-install-recommends bazel-bootstrap
      apt-get clean
  - name: second
    user: user
    script: *build_dependencies
