"""Real conda, micromamba, pip and uv install from the export of a store that only a bundle has filled."""

import os
import shutil
import sys

import pytest
from lab import run_command
from lab.package_index import IndexController
from lab.playbook import run_playbook
from lab.server import Server
from lab.tools import get_tool_prefix


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    directory = tmp_path_factory.mktemp("export")
    with pytest.MonkeyPatch.context() as monkeypatch:
        controller = IndexController(directory, monkeypatch)
        for name, requires in (("top_level", ["leaf"]), ("leaf", []), ("helper", []), ("wheel", [])):
            controller.add_wheel(name, "1.0+local" if name == "leaf" else "1.0", requires)
        controller.add_sdist("source", "2.0")
        bundle = controller.write_bundle("patched", "data", "python", pip=["top-level", "source"])
    shutil.rmtree(controller.channel.directory)
    shutil.rmtree(controller.pypi)
    tasks = [
        {"gpufleet.stack.stack_bundle": {"path": bundle}},
        {"gpufleet.stack.stack_index": {"dest": controller.dest}},
    ]
    run_playbook(tasks, vars={"stack_store": directory / "inside", "stack_offline": True})
    return controller.dest


@pytest.fixture(params=["file", "http"])
def url(request, export):
    with Server(export) as server:
        yield server.url if request.param == "http" else export.as_uri()


@pytest.mark.parametrize("tool", ["micromamba", pytest.param("conda", marks=pytest.mark.slow)])
def test_conda_clients_install(url, tmp_path, tool):
    executable, prefix = get_tool_prefix("conda", "mamba", "micromamba") / "bin" / tool, tmp_path / "env"
    env = {"PATH": os.defpath, "HOME": tmp_path, "CONDA_PKGS_DIRS": tmp_path / "pkgs"}
    options = ["--yes", "--prefix", prefix, "--override-channels", "--channel", f"{url}/conda"]
    run_command(executable, "create", *options, "patched", "data", env=env)
    assert [run_command(prefix / "bin" / name) for name in ("patched", "lib", "data")] == ["1.0", "1.0", "1!2.0+local"]


@pytest.mark.parametrize("tool", [["uv", "pip"], pytest.param(["pip"], marks=pytest.mark.slow)], ids=["uv", "pip"])
def test_pip_clients_install(url, tmp_path, tool):
    env = {"PATH": os.defpath, "HOME": tmp_path, "PIP_CONFIG_FILE": os.devnull, "UV_NO_CONFIG": "1"}
    options = ["--index-url", f"{url}/simple", "--target", tmp_path / "site"]
    run_command(sys.executable, "-m", *tool, "install", *options, "top-level", "source", env=env)
    script = "import top_level, leaf, source; print(top_level.VERSION, leaf.VERSION, source.VERSION)"
    assert run_command(sys.executable, "-c", script, cwd=tmp_path / "site") == "1.0 1.0+local 2.0"


def test_index_has_requires_python(export):
    assert 'data-requires-python="&gt;=3.9,&lt;4"' in (export / "simple/source/index.html").read_text()
