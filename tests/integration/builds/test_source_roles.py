"""The roles that build frameworks, with real conda environments."""

import json
import re

import pytest
from lab import get_cached_directory, run_command
from lab.debian import fetch_source_package
from lab.playbook import run_playbook
from lab.projects import COMPILERS, TORCH, get_bazel_prefix, write_files
from lab.tools import get_tool_prefix

CUDA = [
    "cuda-version 12.2.*",
    "cuda-nvcc-tools",
    "cuda-nvcc-impl",
    "cuda-cudart-dev",
    "cuda-cupti-dev",
    "cudnn 8.9.*",
    "nccl",
]
CUDA += [f"lib{name}-dev" for name in ("cublas", "cufft", "curand", "cusolver", "cusparse")]
# conda's files, in the layout of NVIDIA's toolkit and its cuDNN archive.
CREATE_TOOLKIT = """
mkdir -p toolkit/bin cudnn/include cudnn/lib
cp -al "$1"/targets/x86_64-linux/include "$1"/nvvm toolkit && cp -al "$1"/targets/x86_64-linux/lib toolkit/lib64
cp -al "$1"/bin/nvcc toolkit/bin && cp -al "$1"/include/nccl.h toolkit/include
cp -al "$1"/lib/libnccl.so* toolkit/lib64
cp -al "$1"/include/cudnn*.h cudnn/include && cp -al "$1"/lib/libcudnn*.so* cudnn/lib
"""


def include_role(name, **variables):
    return [{"ansible.builtin.include_role": {"name": f"gpufleet.stack.{name}"}, "vars": variables}]


@pytest.mark.slow
def test_pytorch_role_with_build_host(fleet):
    builder, plain = fleet.add("builder", packages=COMPILERS), fleet.add("plain")
    fleet.set(ansible_python_interpreter="/usr/bin/python3")  # or finding it would count as round trips
    options = {"src": write_files(fleet.directory / "torch", TORCH), "prepare_system": False}
    fleet.set(stack_build_host="builder", stack_pytorch_source=options | {"min_memory_mb": 512, "min_disk_mb": 512})
    tasks = include_role("pytorch_source", pytorch_source_version="2.6", pytorch_source_python="3.12")

    def run_role(*arguments):
        return run_playbook(tasks, "--limit=plain", *arguments, inventory=fleet.inventory)

    for host in (builder, plain):
        host.track_writes()
    assert run_role("--check", "--diff").changed
    assert builder.list_written_paths() == plain.list_written_paths() == []

    assert "PyTorch mock 42 ran a convolution" in json.dumps(run_role().records)
    assert plain.run("ls ~/gpufleet; ls ~/gpufleet/envs") == "envs\npytorch-source"
    assert builder.run("ls ~/gpufleet/wheels") == "torch-2.6.0-cp312-cp312-linux_x86_64.whl"

    second = run_role()
    assert (second.changed, second.get_result("Inspect the host")["pending"]) == ([], [])
    output = run_role("-vvv").output  # the second run stored the wheel's path as a hint
    assert [output.count(f"<{host.address}> SSH: EXEC") for host in (builder, plain)] == [1, 1]

    plain.run("rm -r ~/gpufleet/envs")
    fleet.set(stack_profile="pytorch-source", stack_pytorch="2.6", stack_python="3.12")
    tasks = [task for name in ("plan", "source_build", "envs", "verify") for task in include_role(name)]
    separate = run_role()
    assert separate.changed == [("plain", "Install the environment pytorch-source")]
    assert "PyTorch mock 42 ran a convolution" in json.dumps(separate.records)

    def list_planned_builds():
        run = run_playbook("playbooks/plan.yml", "--limit=plain", inventory=fleet.inventory)
        return [line for line in run.get_result("Summary")["msg"]["plain"] if line.startswith(("build ", "NOT SOLVED"))]

    assert list_planned_builds() == []
    (fleet.directory / "torch/new.txt").touch()
    assert list_planned_builds() == ["build torch 2.6.0, and install it with its dependencies"]


@pytest.mark.slow
def test_tensorflow_configure_with_cuda(fleet):
    """The build that follows is told to download nothing, and so stops at its first external dependency."""
    cuda = get_cached_directory(
        "cuda",
        [CUDA, CREATE_TOOLKIT],
        lambda directory: run_command("sh", "-ec", CREATE_TOOLKIT, "-", get_tool_prefix(*CUDA), cwd=directory),
    )
    volumes = [
        f"{get_bazel_prefix()}:/opt/bazel:ro",
        f"{cuda}/toolkit:/usr/local/cuda-12.2:O",
        f"{cuda}/cudnn:/opt/cudnn:ro",
    ]
    host = fleet.add("builder", packages=COMPILERS, volumes=volumes, online=True)
    version = run_command(get_bazel_prefix() / "bin/bazel", "--version").split()[1].rstrip("-")
    write_files(fleet.directory, {"bazel": '#!/bin/sh\nJAVA_HOME=/opt/bazel/lib/jvm exec /opt/bazel/bin/bazel "$@"\n'})
    [source] = fetch_source_package("sid", "--tar-only tensorflow").glob("tensorflow_2.14.1*.tar.xz")
    options = {"src": source, "args": ["--nofetch"], "bazel": {"src": fleet.directory / "bazel"}}
    fleet.set(stack_bazel=version, stack_capabilities=["7.0", "9.0"])
    tasks = include_role("tensorflow_source", tensorflow_source_version="2.14.1", tensorflow_source_options=options)

    failure = run_playbook(tasks, inventory=fleet.inventory, fails=True).get_results()[-1]

    assert re.match("Cannot build the wheel: .*fetching repositories is disabled", failure["msg"], re.DOTALL), failure
    log = host.run(f"cat {failure['log']}")
    assert "Found CUDA 12.2" in log and "Found cuDNN 8" in log and "Found NCCL 2" in log
    assert not re.search("Please specify|Please input|Do you w|Would you like", log)
    answers = host.run("cat ~/.cache/gpufleet/builds/*/work/source/*/.tf_configure.bazelrc")
    assert 'TF_CUDA_COMPUTE_CAPABILITIES="7.0,9.0"' in answers and "build --config=cuda\n" in answers
    assert host.run("readlink -f /usr/local/cuda-12.2/include/cudnn.h") == "/opt/cudnn/include/cudnn.h"
