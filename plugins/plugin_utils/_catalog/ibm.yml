---
# What IBM and its successors call their packages. wmlce.yml has the versions in each release.

# `cpu_in` and `x86_64_in` name the releases that have the CPU build, and the package at all on x86_64.
wmlce:
  everything: {gpu: powerai, cpu: powerai-cpu, cpu_in: "1.6.1.."}
  tensorflow: {gpu: tensorflow-gpu, cpu: tensorflow, cpu_in: "1.6.1.."}
  pytorch: {gpu: pytorch, cpu: pytorch-cpu, cpu_in: "1.6.2.."}
  caffe: {gpu: caffe, cpu: caffe-cpu, cpu_in: "1.6.1.."}
  snapml: {gpu: pai4sk, cpu_in: "", x86_64_in: "1.7.."}

powerai:
  home: /opt/DL
  folders: {tensorflow: tensorflow, pytorch: pytorch, caffe: caffe, snapml: snap-ml-local}
  snapml: {package: power-snapml, in: "1.5"}
  system_python: {program: /usr/bin/python2, in: "4.0"}  # the other releases use Anaconda's
  pythons:
    "2.7": {package: power-mldl, conda: {distribution: anaconda2, version: "5.2.0"}}
    "3.6": {package: power-mldl-py3, conda: {distribution: anaconda3, version: "5.2.0"}}

# A channel is a `path` below one of upstreams.yml, or a named channel. `release` is the path of one release.
open_ce:
  packages:
    tensorflow: {gpu: tensorflow, cpu: tensorflow-cpu}
    pytorch: {gpu: pytorch, cpu: pytorch-cpu}
  channels:
    osu: {upstream: open-ce-osu, path: current, release: "{release}", machines: [ppc64le, x86_64]}
    mit: {upstream: open-ce-mit, path: "", machines: [ppc64le]}
    rocketce: {path: rocketce, release: "rocketce/label/rocketce-{release}", machines: [ppc64le]}

snapml:
  machines: [ppc64le, x86_64]
  capability: "6.0.."  # the wheels hold kernels for 6.0 to 7.5, and PTX for later GPUs
