"""Mock hosts with a GPU and a driver, for tests in `in_thread_namespaces`."""

import socket
from pathlib import Path

from . import get_cached_directory, run_command
from .mounts import mount

_PCI_IDS = {"V100": "1db1", "H100": "2330"}
_DRIVER = "int cuDriverGetVersion(int *version) { *version = 13000; return 0; }"


def add_cuda_packages(channel):
    """Add `cupy`, whose executable prints the CUDA version of its build."""
    for cuda in ("12.9", "13.0"):
        channel.add("cuda-version", cuda, constrains=[f"__cuda >={cuda[:2]}"])
        depends, files = [f"cuda-version {cuda}.*", "__cuda"], {"bin/cupy": f"#!/bin/sh\necho {cuda}\n"}
        channel.add("cupy", "14.0", depends, files, build=f"cuda{cuda[:2]}", build_number=int(cuda[:2]))


def switch_to_gpu_host(env, gpu, name=None):
    """Give this thread the host name `name` or `gpu`, a `gpu` on the PCI bus, and a driver for CUDA 13.0."""

    def build_driver(directory):
        (directory / "driver.c").write_text(_DRIVER)
        run_command("gcc", "-shared", "-fPIC", "-o", "libcuda.so.1", "driver.c", cwd=directory)

    socket.sethostname(name or gpu)
    env.variables["inventory_hostname"] = name or gpu
    env.environ["LD_LIBRARY_PATH"] = str(get_cached_directory("driver", _DRIVER, build_driver))
    mount(Path("/sys/bus"))
    device, driver = Path("/sys/bus/pci/devices/0000:01:00.0"), Path("/sys/bus/pci/drivers/nvidia")
    for directory in (device, driver):
        directory.mkdir(parents=True)
    for file_name, value in {"vendor": "10de", "class": "030200", "device": _PCI_IDS[gpu]}.items():
        (device / file_name).write_text(f"0x{value}\n")
    (device / "driver").symlink_to(driver)
    (driver / device.name).symlink_to(device)
