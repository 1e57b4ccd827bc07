"""The files that wheel_build writes on a host: wheels, install manifests and logs."""

import json
import sys
from pathlib import Path

import pytest
from lab import run_command
from lab.projects import create_module_project, read_wheel, write_files

FLAVORED_SETUP = """
import os
from setuptools import setup
print("token", os.environ.get("TOKEN"))
assert not os.environ.get("FAIL"), os.environ["TOKEN"]
open("demo.py", "a").write(os.environ.get("FLAVOR", ""))
setup(name="demo", version="1.0", py_modules=["demo"])
"""
CPU, GPU = {"env": {"FLAVOR": "cpu"}}, {"env": {"FLAVOR": "gpu"}}


def create_flavored_project(directory):
    return write_files(directory, {"setup.py": FLAVORED_SETUP, "demo.py": ""})


def create_venv(directory):
    """Return the Python of an empty environment that can import setuptools."""
    run_command(sys.executable, "-m", "venv", "--without-pip", directory)
    write_files(next(directory.glob("lib/*/site-packages")), {"setuptools.pth": "\n".join(sys.path)})
    return directory / "bin/python"


def read_module(result):
    return read_wheel(result["wheel"])[1]["demo.py"].decode()


@pytest.mark.slow
def test_variants_get_separate_paths(run_builds, tmp_path):
    project = create_flavored_project(tmp_path / "project")

    first = run_builds(cpu=CPU, gpu=GPU)
    assert [read_module(first[name]) for name in ("cpu", "gpu")] == ["cpu", "gpu"]
    assert Path(first["cpu"]["wheel"]).parent == tmp_path / "wheels"

    write_files(project, {"demo.py": "new_"})
    edited = run_builds(gpu=GPU, cpu=CPU, gpu_again=GPU, cpu_again=CPU)
    assert [read_module(first[name]) for name in ("cpu", "gpu")] == ["new_cpu", "new_gpu"]
    assert not edited["gpu_again"]["changed"] and not edited["cpu_again"]["changed"]


def test_unmanaged_wheel_is_moved_aside(run_builds, tmp_path):
    create_module_project(tmp_path / "project")
    write_files(tmp_path / "wheels", {"demo-1.0-py3-none-any.whl": "built by hand"})

    results = run_builds(build={})

    backup = tmp_path / "wheels/demo-1.0-py3-none-any.whl.gpufleet-backup"
    assert backup.name in results["build"]["warnings"][0]
    assert (backup.read_text(), read_module(results["build"])) == ("built by hand", "VALUE = 1\n")


def test_manifest_cannot_leave_dest(run_builds, tmp_path):
    create_module_project(tmp_path / "project")
    wheel = Path(run_builds(build={})["build"]["wheel"])
    wheel.rename(tmp_path / "outside.whl")
    manifest = wheel.with_name(f".{wheel.name}.receipt.json")
    document = json.loads(manifest.read_text())
    document["build"]["artifact"]["name"] = "../outside.whl"
    manifest.write_text(json.dumps(document))

    assert f"Invalid install manifest {manifest}" in run_builds(build={})["build"].get("msg", "")


def test_env_secrets_are_masked(play_builds, tmp_path):
    create_flavored_project(tmp_path / "project")

    results = play_builds(
        passed={"env": {"TOKEN": "s3cret-token"}}, failed={"env": {"TOKEN": "s3cret-token", "FAIL": 1}}
    )

    assert [path for path in tmp_path.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()] == []
    assert "token $TOKEN" in Path(results["passed"]["log"]).read_text()
    assert "AssertionError: $TOKEN" in results["failed"]["msg"]


def test_key_covers_config_file(run_builds, tmp_path):
    create_module_project(tmp_path / "project")
    home = {"HOME": tmp_path}
    run_builds(env=home, build={})
    write_files(tmp_path, {".pydistutils.cfg": "[bdist_wheel]\npython_tag = py39\n"})

    assert run_builds(env=home, build={})["build"]["wheel"].endswith("-py39-none-any.whl")


def test_key_covers_built_dependency(run_builds, tmp_path):
    python = {"python": create_venv(tmp_path / "venv")}
    site_packages = next((tmp_path / "venv").glob("lib/*/site-packages"))
    dependency = {"src": create_module_project(tmp_path / "demo"), **python}
    write_files(
        tmp_path / "project", {"setup.py": "import setuptools\nsetuptools.setup(name='extension', version='1')"}
    )
    run_builds(dependency=dependency)
    (site_packages / "demo-1.0.dist-info").mkdir()
    run_builds(extension=python)

    (site_packages / "extension-1.dist-info").mkdir()
    (site_packages / "demo-1.0.dist-info").rename(site_packages / "demo-2.0.dist-info")
    results = run_builds(dependency=dependency, extension=python, again=python)

    assert [results[name]["changed"] for name in ("dependency", "extension", "again")] == [False, True, False]


def test_key_covers_conda_variables(run_builds, tmp_path):
    create_flavored_project(tmp_path / "project")
    python = create_venv(tmp_path / "env")
    write_files(tmp_path / "env", {"conda-meta/state": json.dumps({"env_vars": {"FLAVOR": "cpu"}})})
    run_builds(build={"python": python})
    write_files(tmp_path / "env", {"conda-meta/state": json.dumps({"env_vars": {"FLAVOR": "gpu"}})})

    assert read_module(run_builds(build={"python": python})["build"]) == "gpu"
