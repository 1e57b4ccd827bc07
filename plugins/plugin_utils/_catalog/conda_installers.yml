---
# Installers by distribution. `path` is below the upstream; the last version listed for a machine is its default.
# `checksum_file` is the suffix of a checksum that the upstream publishes beside each installer.
miniforge:
  upstream: miniforge
  path: "{version}/Miniforge3-{version}-Linux-{machine}.sh"
  checksum_file: .sha256
  sha256:
    x86_64: {"26.3.2-3": 848194851a98903134187fbb4ab50efe87b003e0c0f808f97644b7524a62bf2c}
    aarch64: {"26.3.2-3": 2c113a69297e612b01ca0f320c22a3107a11f2ab9b573d79ac868a175945ce29}
    ppc64le: {"26.3.2-3": df7e80ee070ccc6031e2710eb4cf81ee0012264b587306b5aa3890d3d89edd97}
miniconda:
  upstream: anaconda
  path: "miniconda/Miniconda3-{version}-Linux-{machine}.sh"
  license: anaconda
  sha256:
    ppc64le: {"py311_23.10.0-1": 1a2eda0a9a52a4bd058abbe9de5bb2bc751fcd7904c4755deffdf938d6f4436e}
anaconda2:
  upstream: anaconda
  path: "archive/Anaconda2-{version}-Linux-{machine}.sh"
  license: anaconda
  sha256:
    x86_64: {"5.2.0": cb0d7a08b0e2cec4372033d3269979b4e72e2353ffd1444f57cb38bc9621219f}
anaconda3:
  upstream: anaconda
  path: "archive/Anaconda3-{version}-Linux-{machine}.sh"
  license: anaconda
  sha256:
    x86_64:
      "5.1.0": 7e6785caad25e33930bc03fac4994a434a21bc8401817b7efa28f53619fa9c29
      "5.2.0": 09f53738b0cd3bb96f5b1bac488e5528df9906be2480fe61df40e0e0d19e3d48
    ppc64le:
      "2019.10": 118c579f625555e1b116f0c3fd3842772e8fa0254cb2262c1c94e9eb40ba5160
      "2023.09-0": 5ea1ed9808af95eb2655fe6a4ffdb66bea66ecd1d053fc2ee69eacc7685ef665
