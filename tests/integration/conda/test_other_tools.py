"""Real conda, mamba and micromamba use managed environments, link packages, and create environments to adopt."""

import json
import os

import pytest
from lab import run_command
from lab.channel import Channel
from lab.conda import build_env_task, read_tree
from lab.fleet import Fleet
from lab.playbook import run_playbook
from lab.tools import copy_packages, get_tool_prefix


@pytest.fixture(params=["conda", pytest.param("mamba", marks=pytest.mark.slow), "micromamba"])
def tool(request):
    return get_tool_prefix("conda", "mamba", "micromamba") / "bin" / request.param


def test_tool_interoperates(run, web, tool, tmp_path):
    channels = [f"{web.url}/tiny"]
    private = {"HOME": tmp_path / "home", "CONDA_PKGS_DIRS": tmp_path / "pkgs", "MAMBA_ROOT_PREFIX": tmp_path / "root"}

    def run_tool(*args):
        return run_command(*args, env={"PATH": os.defpath, **private})

    def install(verb, prefix, *specs):
        run_tool(tool, verb, "-qy", "-p", prefix, "--override-channels", "-c", *channels, *specs)

    managed, foreign = tmp_path / "managed", tmp_path / "foreign"
    task = build_env_task(prefix=managed, packages=["app=1", "odd"], channels=channels, variables={"GREETING": "hello"})
    install("create", foreign, "app=1", "lib=1.0", "other=1")
    before = read_tree(foreign)
    playbook = run([task, build_env_task("adopt", prefix=foreign, packages=["app", "lib>=1"], channels=channels)])
    assert not playbook.get_result("adopt")["changed"]
    assert read_tree(foreign) == before

    listed = json.loads(run_tool(tool, "list", "-p", managed, "--json"))
    listed = listed["packages"] if isinstance(listed, dict) else listed
    assert {(item["name"], item["base_url"]) for item in listed} == {
        (name, *channels) for name in ("app", "lib", "odd")
    }
    hook = "shell.bash hook" if tool.name == "conda" else "shell hook -s bash"
    assert (
        run_tool("bash", "-c", f'eval "$({tool} {hook})"; {tool.name} activate {managed}; echo $GREETING $(app)')
        == "hello 1.0"
    )

    install("install", managed, "lib=1.0", "other=1")
    playbook = run([task, build_env_task("extend", prefix=foreign, packages=["app", "tool"], channels=channels)])
    restored, extended = playbook.get_results()
    assert restored["packages"] == {"app": "1.0", "lib": "1.1", "odd": "1!2.0+local", "other": "1.0"}
    assert extended["packages"] == {"app": "1.0", "lib": "1.0", "other": "1.0", "tool": "2.0"}
    install("install", managed, "app=2", "lib=2")
    assert run_tool(managed / "bin/app") == "2.0"


@pytest.mark.slow
def test_python_from_old_micromamba(tmp_path):
    mirror = Channel(tmp_path / "mirror")
    copy_packages(mirror, "python 3.11.*", "micromamba 1.5.*")
    with Fleet() as fleet:
        host = fleet.add("bare", user="user", script="rm /usr/bin/python3*")
        fleet.set(stack_mirrors={"conda-forge": mirror.url})
        result = run_playbook([{"gpufleet.stack.host_python": {}}], inventory=fleet.inventory).get_result()
        assert host.run(f"{result['interpreter']} --version").startswith("Python 3.11")
