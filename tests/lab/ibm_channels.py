"""Channels with the layout of IBM's, Anaconda's and Open-CE's. All frameworks but PyTorch are real."""

import json
import sys
import zipfile

from . import get_cached_directory, run_command
from .channel import Channel
from .projects import TORCH
from .tools import copy_packages, get_tool_prefix

LICENSE = """#!/bin/bash
[ "$IBM_POWERAI_LICENSE_ACCEPT" = yes ] || read -rp 'Accept the license? ' </dev/tty || exit 1
touch "$PREFIX/.powerai-license-accepted"
"""
# conda-forge's Caffe loads OpenCV 4.2, and installs only beside a later one. A convolution calls nothing in it.
OPENCV_LINKS = """cd "$PREFIX/lib"
for part in core imgproc imgcodecs; do ln -s libopencv_$part.so libopencv_$part.so.4.2; done
"""
# Debian's ppc64el Python, with the libraries of `get_power_libraries` mounted at /science.
POWER_PYTHON = """#!/bin/sh
lib=/science/usr/lib/powerpc64le-linux-gnu
export LD_LIBRARY_PATH=$lib:$lib/blas:$lib/lapack
export PYTHONPATH=$CONDA_PREFIX/lib/snap:/science/usr/lib/python3/dist-packages
exec /usr/bin/python3 "$@"
"""
# conda-forge has no PyTorch of that time for the Python of its Caffe, so this is the mock of PyTorch's source.
PYTORCH = {
    f"lib/python3.6/site-packages/{path}": text
    for path, text in (TORCH | {"answer.py": "value = 42", "tabulate.py": ""}).items()
}
# The lab has no ppc64le micromamba. The emulator does not intercept a native one, which runs if it finds its libc.
NATIVE_LIBC = [f"{path}:{path}:ro" for path in ("/usr/lib64/ld-linux-x86-64.so.2", "/usr/lib/x86_64-linux-gnu")]


def build_channels(directory):
    defaults, forge = Channel(directory / "anaconda/pkgs/main"), Channel(directory / "conda-forge")
    Channel(directory / "anaconda/pkgs/r")
    copy_packages(forge, "micromamba")
    native = (get_tool_prefix("micromamba") / "bin/micromamba").read_bytes()
    forge.add("micromamba", "2.0", files={"bin/micromamba": native}, subdir="linux-ppc64le")
    copy_packages(defaults, "python 3.6.*", "tensorflow 1.14.*", "caffe")
    copy_packages(defaults, "python 3.6.*", "pip", "absl-py <1")
    # Later releases of tqdm claim Python 2.7, and do not run on it.
    copy_packages(defaults, "python 2.7.*", "conda 4.*", "pip", "tqdm <4.65", "tensorflow 1.10.*", "scikit-learn")
    defaults.add("pip", "99", subdir="linux-ppc64le")
    defaults.add("python", "3.7.0", files={"bin/python": POWER_PYTHON}, subdir="linux-ppc64le")
    records = json.loads((defaults.directory / "linux-64/repodata.json").read_text())["packages"].values()
    [tensorflow] = [item["depends"] for item in records if (item["name"], item["version"]) == ("tensorflow", "1.14.0")]
    tensorflow.append("absl-py <1")  # version 2 claims Python 3.6, and does not run on it
    defaults.add("tensorflow", "1.14.9")  # newer than IBM's, and useless: only channel priority keeps it out

    ibm = Channel(directory / "wmlce")
    for subdir in ("linux-64", "linux-ppc64le"):
        for release in ("1.6.1", "1.7.0"):
            ibm.add("powerai-license", release, post_link=LICENSE, subdir=subdir)
            ibm.add("powerai-release", release, constrains=[f"powerai-license {release}"], subdir=subdir)
    ibm.add("tensorflow", "1.14.0", [*tensorflow, "powerai-license"], build="cpu_ibm")
    ibm.add("tensorflow", "2.1.0", ["powerai-license 1.7.0"], build="cpu_ibm")
    ibm.add("pytorch", "1.1.0", ["python 3.6.*", "numpy", "powerai-license"], PYTORCH)
    ibm.add("caffe-cpu", "1.0", ["caffe", "powerai-license"], post_link=OPENCV_LINKS)
    ibm.add("powerai-cpu", "1.6.1", ["tensorflow 1.14.0", "caffe-cpu"])
    ibm.add("pai4sk", "1.6.0", ["python", "powerai-license"], list_power_snapml_files(), subdir="linux-ppc64le")
    for path in ("open-ce-osu/current", "rocketce/label/rocketce-1.11.6"):
        Channel(directory / path).add("tensorflow-cpu", "1.14.0", tensorflow)
        Channel(directory / path).add("pytorch-cpu", "1.1.0", ["python 3.6.*", "numpy"], PYTORCH)


def list_power_snapml_files():
    def download(directory):
        args = ("--no-deps", "--python-version=3.11", "--platform=manylinux_2_28_ppc64le", "snapml")
        run_command(sys.executable, "-m", "pip", "download", "--dest", directory, *args)

    with zipfile.ZipFile(next(get_cached_directory("snapml", "ppc64le", download).glob("*.whl"))) as wheel:
        files = {f"lib/snap/{name}": wheel.read(name) for name in wheel.namelist() if not name.endswith("/")}
    return files | {"lib/snap/pai4sk.py": "from snapml import LogisticRegression\n"}


def get_power_libraries():
    """Return Debian's ppc64el scikit-learn, only extracted: installing it under emulation would take many minutes."""

    def extract(directory):
        run_command(
            "mmdebstrap", "--variant=extract", "--arch=ppc64el", "--include=python3-sklearn", "bookworm", directory
        )
        run_command(
            "find", directory / "usr/lib/powerpc64le-linux-gnu", "-maxdepth", "1", "-name", "libc.so*", "-delete"
        )
        directory.chmod(0o755)

    return get_cached_directory("science", "ppc64el", extract)
