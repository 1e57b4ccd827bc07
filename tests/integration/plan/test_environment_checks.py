"""When the import test and the `verify` commands of a `stack_envs` entry run."""

import sys

import pytest
from lab.channel import Channel
from lab.playbook import run_playbook
from lab.releases import create_releases, get_states

MODULE = "lib/python3.12/site-packages/frames.py"


@pytest.mark.slow
def test_environment_checks(tmp_path):
    variables, log = create_releases(tmp_path), tmp_path / "log"
    channel = Channel(tmp_path / "extra")
    python = f'#!/bin/sh\nPYTHONPATH=$CONDA_PREFIX/lib/python3.12/site-packages exec {sys.executable} "$@"\n'
    channel.add("interpreter", "1.0", files={"bin/python": python})
    channel.add("frames", "1.0", ["interpreter"], files={MODULE: f"open('{log}', 'a').write('import\\n')"})
    channel.add("frames", "2.0", ["interpreter"], files={MODULE: "raise ValueError('numpy.dtype size changed')"})
    variables |= {f"stack_{name}": tmp_path / name for name in ("root", "store", "cache_dir")}
    variables |= {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    (tmp_path / "hosts.ini").write_text("a\n")

    def run(playbook, version=1, **options):
        """Return the run, and what it wrote to the log."""
        log.write_text("")
        env = {"name": "e", "packages": [f"frames={version}"], "channels": [channel.url, "conda-forge"]}
        env["verify"] = [f"echo command >> {log}", f"test -s $CONDA_PREFIX/{MODULE}"]
        result = run_playbook(
            playbook, inventory=tmp_path / "hosts.ini", vars=variables | {"stack_envs": [env]}, **options
        )
        return result, log.read_text().split()

    assert run("site.yml")[1] == ["command", "import"]
    assert run("site.yml")[1] == ["command"]

    upgrade, lines = run("playbooks/upgrade.yml", version=2, fails=True)
    assert get_states(upgrade) == {"a": "put_back"}
    assert "imports:e: exit status 1\nframes of the package frames" in upgrade.get_result("Run the checks")["msg"]
    assert lines == ["command", "import", "command"]  # the last two verify the restored environment

    (tmp_path / "root/envs/e" / MODULE).write_text("")
    verify = run("playbooks/verify.yml", fails=True)[0]
    assert [(check["name"], check["status"]) for check in verify.get_result("Run the checks")["checks"]] == [
        ("app", "passed"),
        ("imports", "passed"),
        ("imports:e", "passed"),
        ("verify:e", "failed"),
    ]
