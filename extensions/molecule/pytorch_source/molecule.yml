---
# Compiles the real PyTorch 2.6 through the role, with most options off. Takes 40 minutes on two cores.
platforms:
  - name: builder
    user: sudoer
    suite: trixie
    online: true
    # Debian's source has no submodules: it takes these from the system.
    packages: &packages [
      build-essential, clang, git, patch, cmake, ninja-build, ccache, libblas-dev, liblapack-dev, libcpuinfo-dev,
      libcpp-httplib-dev, libeigen3-dev, libfmt-dev, libfp16-dev, libflatbuffers-dev, libfxdiv-dev, libonnx-dev,
      libprotobuf-dev, libprotoc-dev, libpsimd-dev, libpthreadpool-dev, libsleef-dev, nlohmann-json3-dev,
      protobuf-compiler, pybind11-dev, libopenblas-dev,
    ]
  - {name: second, user: sudoer, suite: trixie, online: true, packages: *packages}
