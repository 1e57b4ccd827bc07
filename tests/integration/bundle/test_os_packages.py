"""OS packages go through a bundle's file to real apt and dnf. NVIDIA's packages are the lab's mocks."""

import pytest
from lab import ROOT, nvidia, run_command
from lab.projects import COMPILERS
from lab.releases import create_releases

pytestmark = pytest.mark.slow

# The packages' libcuda cannot run a kernel, so the check gets one that can.
PRELOAD = "import ctypes, sys; 'gpu_kernel' in str(sys.orig_argv) and ctypes.CDLL('/opt/libcuda.so')"


def test_bundled_driver_and_toolkit(fleet, gap):
    hosts = nvidia.add_hosts(fleet, "ubuntu2204", "rhel9")
    library = fleet.directory / "libcuda.so"
    run_command(
        "gcc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", library, ROOT / "tests/unit/verify/fake_cuda.c"
    )
    for host in hosts:
        host.put(library, "/opt/libcuda.so")
        host.run(f'echo "{PRELOAD}" >> /etc/python3.11/sitecustomize.py')
        host.run("python3 -c pass")  # writes its byte code, which would count as a write of the run
    variables = create_releases(fleet.directory)
    variables["stack_mirrors"]["cuda"] = f"{fleet.mirror.url}/cuda"
    fleet.set(**variables, stack_driver="570", stack_cuda="12.8")
    gap.save_facts()
    gap.create_bundle()
    requests = len(fleet.mirror.requests)

    for host in hosts:
        host.track_writes()
    assert gap.run_offline(stack_driver="580", fails=True).output.count("the bundle has no such OS package") >= len(
        hosts
    )
    assert [host.list_written_paths() for host in hosts] == [[], []]

    gap.run_offline()
    assert not gap.run_offline().changed
    assert len(fleet.mirror.requests) == requests
    for host in hosts:
        host.run("nvidia-smi --query-gpu=all | grep 570.124.06; ls /usr/local/cuda-12.8/bin/nvcc")
        host.run("command -v dkms")  # which nothing asked for by name


def test_bundled_packages_for_delegate(fleet, gap):
    fleet.add("requester", packages=COMPILERS)  # which has ccache and its libraries already
    builder = fleet.add("builder")
    task = {"gpufleet.stack.os_packages": {"names": ["ccache"]}, "delegate_to": "builder"}
    task["when"] = "inventory_hostname == 'requester'"
    gap.save_facts()
    limited_run = gap.bundle_task(task, "--limit=requester", fails=True)
    assert "No facts for builder: it has no plan in this run" in limited_run.output
    gap.bundle_task(task)
    gap.run_task_offline(task)
    assert builder.run("ccache --version").startswith("ccache version")
