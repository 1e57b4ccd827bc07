"""An environment stays within the limits of the GPUs of each host that uses it."""

import json

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._environment.current import check_environment
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.operation import CondaEnv, PlannedEnv
from lab import run_command
from lab.gpu_hosts import add_cuda_packages, switch_to_gpu_host
from lab.mounts import in_thread_namespaces, mount


def is_current(env, *packages, operation=CondaEnv, **options):
    """Return whether the task would end after its first round trip."""
    task = env.create_operation(operation, {"packages": list(packages), **options})
    return task.context.call(check_environment, task.build_params())["current"]


def run_activated(env, command):
    script = f"CONDA_PREFIX={env.prefix}; PATH=$CONDA_PREFIX/bin:$PATH; . $CONDA_PREFIX/etc/conda/activate.d/*"
    return run_command("sh", "-c", f"{script}; {command}")


@pytest.mark.parametrize(
    "cause", ["release 0.1.0", "other GPU", pytest.param("dropped option", marks=pytest.mark.slow)]
)
@in_thread_namespaces
def test_current_environment_gets_gpu_limits(env, cause):
    add_cuda_packages(env.channel)
    switch_to_gpu_host(env, "H100", "a")
    env.apply("cupy", in_place=True, capabilities=[] if cause == "dropped option" else None)
    if cause == "release 0.1.0":
        manifest = json.loads(env.read("conda-meta/gpufleet-receipt"))
        for request in manifest["requests"].values():
            del request["unsupported_gpus"], request["capabilities"]
        env.write("conda-meta/gpufleet-receipt", json.dumps(manifest))
    assert (env.run("cupy"), is_current(env, "cupy")) == ("13.0", cause != "dropped option")

    switch_to_gpu_host(env, "V100", "a")
    assert env.apply("cupy", in_place=True)["changed"]
    assert (env.run("cupy"), is_current(env, "cupy")) == ("12.9", True)
    switch_to_gpu_host(env, "H100", "b")  # hosts that share a plain directory do not undo each other's change
    assert is_current(env, "cupy")


@pytest.mark.parametrize("operation", [CondaEnv, pytest.param(PlannedEnv, marks=pytest.mark.slow)])
@in_thread_namespaces
def test_unlike_gpus_share_a_root(env, tmp_path, operation):
    add_cuda_packages(env.channel)
    (tmp_path / "export").mkdir()
    mount(env.prefix.parent, tmp_path / "export")
    versions = {"H100": "13.0", "V100": "12.9"}
    options = {
        gpu: {"operation": operation, "cuda": cuda if operation is PlannedEnv else None}
        for gpu, cuda in versions.items()
    }
    for gpu in versions:
        switch_to_gpu_host(env, gpu)
        assert env.apply("cupy", **options[gpu])["changed"]
    for gpu, cuda in versions.items():
        switch_to_gpu_host(env, gpu)
        assert (run_activated(env, "cupy"), is_current(env, "cupy", **options[gpu])) == (cuda, True)
    assert len(env.list_generations()) == 2


@in_thread_namespaces
def test_unlike_gpus_share_a_generation(env, tmp_path):
    """A plan gives each host its own `cuda`, also for an environment that has no CUDA."""
    (tmp_path / "export").mkdir()
    mount(env.prefix.parent, tmp_path / "export")
    versions = {"H100": "13.0", "V100": "12.9"}
    for spec in ("other=1", "other=2"):
        for gpu, cuda in versions.items():
            switch_to_gpu_host(env, gpu)
            env.apply(spec, operation=PlannedEnv, cuda=cuda)
        for gpu, cuda in versions.items():
            switch_to_gpu_host(env, gpu)
            assert is_current(env, spec, operation=PlannedEnv, cuda=cuda)
    assert len(env.list_generations()) == 2
