"""A real Python environment, modified by hand, cloned with the real conda-pack and exported as a lock."""

import os

import pytest
from lab import run_command
from lab.channel import Channel
from lab.conda import build_env_task, create_wheel, read_tree
from lab.fleet import Fleet
from lab.playbook import run_playbook
from lab.releases import create_releases
from lab.server import Server
from lab.tools import copy_packages, get_tool_prefix

pytestmark = pytest.mark.slow

# The first path is compiled into OpenSSL, and the second is in a module that has byte code.
PRINT_PATHS = """
import json, ssl, sysconfig, tuning
print(ssl.get_default_verify_paths().openssl_cafile, sysconfig.get_config_var("LIBDIR"), tuning.VERSION, json.TUNED)
"""


@pytest.fixture
def tuned(local, tmp_path):
    copy_packages(Channel(tmp_path / "channel"), "conda-pack", "python 3.12.*", "pip")
    prefix = tmp_path / "tuned"
    local([build_env_task(prefix=prefix, packages=["python=3.12", "pip", "app=1"])], "a")
    python = prefix / "bin/python"
    create_wheel(tmp_path / "index", "tuning", "1.0")
    run_command(python, "-m", "pip", "install", "--no-index", "--find-links", tmp_path / "index/tuning", "tuning")
    with (prefix / "lib/python3.12/json/__init__.py").open("a") as edited:
        edited.write("TUNED = 'by hand'\n")
    (prefix / "share/here").symlink_to(prefix / "bin/app")
    run_command(python, "-c", PRINT_PATHS)
    return prefix


def test_clone_relocates_modified_files(local, tuned, tmp_path):
    old, new = tmp_path / "clone", tmp_path / "a/far/longer/path/than/the/original"
    local([build_env_task(prefix=old, packages=["other"])], "a")
    (old / "notes.txt").write_text("mine")
    before, original = read_tree(old), read_tree(tuned)
    hosts = {"source": {}, "shared-directory": {}, "b": {"clone_target": old}, "c": {"clone_target": new}}
    variables = {"clone_host": "source", "clone_prefix": tuned, "clone_verify": ["python -c 'import tuning'"]}

    def run_clone(*arguments, **options):
        return local("playbooks/clone.yml", hosts, *arguments, vars=variables, **options)

    assert run_clone("--check").changed
    assert not new.exists()
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(variables, "clone_verify", ["python -c 'import torch'"])
        assert "No module named 'torch'" in run_clone("--limit", "b", fails=True).output
    assert read_tree(old) == before

    run_clone()
    for prefix in (old, new):
        assert (
            run_command(prefix / "bin/python", "-c", PRINT_PATHS) == f"{prefix}/ssl/cert.pem {prefix}/lib 1.0 by hand"
        )
        assert str(prefix) in run_command(prefix / "bin/pip", "--version")
        assert os.readlink(prefix / "share/here") == str(prefix / "bin/app")
    assert ((old / "notes.txt").read_text(), (old / "bin/other").exists()) == ("mine", False)
    assert " app " in run_command(get_tool_prefix("micromamba") / "bin/micromamba", "list", "-p", new)
    assert not run_clone().changed
    assert read_tree(tuned) == original


MODIFY_SCRIPT = """
umask 022; cd ~/tuned
bin/pip install --quiet --no-index /opt/tuning-1.0-py2.py3-none-any.whl
umask 027
echo "TUNED = 'by hand'" >> lib/python3.12/json/__init__.py
echo mine > bin/activate
echo s3cret > token
"""


@pytest.mark.parametrize(("remote_user", "become"), [("user", False), ("sudoer", True)], ids=["plain", "become"])
def test_failed_verification_restores_environment(remote_user, become):
    home = f"/home/{remote_user}"
    target = "/opt/envs/tuned-by-hand" if become else f"{home}/tuned"
    with Fleet() as fleet:
        source, good, failing = (fleet.add(name, user=remote_user) for name in ("source", "good", "failing"))
        fleet.set(**create_releases(fleet.directory))
        copy_packages(Channel(fleet.directory / "channel"), "conda-pack", "python 3.12.*", "pip")
        original = build_env_task(prefix=f"{home}/tuned", packages=["python=3.12", "pip"])
        old = build_env_task(prefix=target, packages=["other"]) | {"become": become}
        tasks = [
            task | {"when": f"inventory_hostname == '{name}'"}
            for name, task in (("source", original), ("failing", old))
        ]
        run_playbook(tasks, inventory=fleet.inventory)
        source.put(create_wheel(fleet.directory, "tuning", "1.0"), "/opt")
        source.run(MODIFY_SCRIPT, user=remote_user)
        failing.run(f"touch /etc/failing; echo mine > {target}/notes.txt")
        listing = f"cd {target}; find . -printf '%p %m %u\\n' -type f -exec md5sum {{}} + | sort"
        before = failing.run(listing)
        fleet.set(ansible_become=become, clone_host="source", clone_prefix=f"{home}/tuned")
        fleet.set(clone_target=target, clone_verify=["python -c 'import tuning'", "test ! -e /etc/failing"])

        def run_clone(*arguments, **options):
            run = run_playbook("playbooks/clone.yml", *arguments, inventory=fleet.inventory, **options)
            return run, run.get_result("Summary")["ansible_stats"]["data"]["gpufleet"]["clones"]

        run, clones = run_clone(fails=True)
        states = [clones[name]["state"] for name in fleet.hosts]
        assert states == ["cloned" if become else "original", "cloned", "failed"], run
        assert clones["good"]["pip_packages"] == {"tuning": "1.0"}
        assert "`test ! -e /etc/failing` failed" in run.get_result("Summary")["msg"]["failing"][1]
        assert failing.run(listing) == before
        actual = good.run(f"{target}/bin/python -c '{PRINT_PATHS}'; {target}/bin/pip freeze | cut -c1-6", user="user")
        assert actual.splitlines()[0] == f"{target}/ssl/cert.pem {target}/lib 1.0 by hand"
        assert "tuning" in actual.splitlines()
        assert good.run(f"cd {target}; cat bin/activate; stat -c %a token").split() == ["mine", "640"]
        assert ("private in the original: bin/activate, token" in run.output) == become

        failing.run("rm /etc/failing")
        run, clones = run_clone("--limit", "good,failing")
        assert run.changed == [("failing", "Install the clone")]
        assert (clones["good"]["state"], clones["failing"]["state"]) == ("unchanged", "cloned")
        assert failing.run(f"cat {target}/notes.txt") == "mine"


def test_hosts_without_python():
    with Fleet() as fleet:
        no_python = {"user": "user", "script": "rm /usr/bin/python3*"}
        fleet.add("source", vars={"stack_root": "~/elsewhere"}, **no_python)
        fresh = [fleet.add("plain", user="user"), fleet.add("bare", **no_python)]
        fleet.set(
            **create_releases(fleet.directory), clone_host="source", clone_prefix="/home/user/elsewhere/envs/base"
        )
        copy_packages(Channel(fleet.directory / "channel"), "conda-pack", "python 3.12.*", "pip")

        def run_clone(*arguments):
            run = run_playbook("playbooks/clone.yml", *arguments, inventory=fleet.inventory)
            clones = run.get_result("Summary")["ansible_stats"]["data"]["gpufleet"]["clones"]
            return {name: actual["state"] for name, actual in clones.items()}

        expected = {"source": "original", "plain": "would_clone", "bare": "would_clone"}
        assert run_clone("--check") == expected  # although the source has no Python yet
        run_playbook("site.yml", "--limit", "source", inventory=fleet.inventory)
        for host in fleet.hosts.values():
            host.track_writes()
        assert run_clone("--check", "--diff") == expected
        assert run_clone("--check", "--limit", "plain") == {"plain": "would_clone"}
        assert [host.list_written_paths() for host in fleet.hosts.values()] == [[], [], []]
        assert run_clone("--limit", "plain,bare") == {"plain": "cloned", "bare": "cloned"}
        assert [host.run("/home/user/elsewhere/envs/base/bin/app") for host in fresh] == ["1.0", "1.0"]


def test_exported_lock_recreates_environment(local, tuned, tmp_path):
    lock = tmp_path / "tuned.lock"
    export = {"name": "export", "gpufleet.stack.conda_export": {"prefix": tuned, "dest": lock}}
    with Server(tmp_path / "index") as index:
        mirrors = {"conda-forge": (tmp_path / "channel").as_uri(), "pypi": index.url}
        run = local(
            [export, export, build_env_task("again", prefix=tmp_path / "again", file=lock)],
            "a",
            vars={"stack_mirrors": mirrors},
        )
    assert [result["changed"] for result in run.get_results("export")] == [True, False]
    assert run.get_result("again")["pip_packages"] == {"tuning": "1.0"}
    records = [sorted(path.name for path in prefix.glob("conda-meta/*.json")) for prefix in (tuned, tmp_path / "again")]
    assert records[0] == records[1]


def test_unreachable_source_fails_dependents(local, tmp_path):
    down = {
        "ansible_connection": "ssh",
        "ansible_ssh_executable": tmp_path / "ssh",
        "ansible_python_interpreter": "auto",
    }
    (tmp_path / "ssh").write_text("#!/bin/sh\necho Connection refused >&2; exit 255\n")
    (tmp_path / "ssh").chmod(0o755)
    local([build_env_task(prefix=tmp_path / "original", packages=["app=1"])], "a")
    copy_packages(Channel(tmp_path / "channel"), "conda-pack", "python 3.12.*", "pip")
    hosts = {
        "a": {"clone_host": "down"},
        "b": {"clone_host": "down"},
        "c": {"clone_host": "up"},
        "down": down,
        "up": {},
    }
    variables = {"clone_prefix": tmp_path / "original", "clone_target": tmp_path / "copy"}
    run = local("playbooks/clone.yml", hosts, "--check", "--limit", "a,b,c", vars=variables, fails=True)
    clones = run.get_result("Summary")["ansible_stats"]["data"]["gpufleet"]["clones"]
    assert [clones[name]["state"] for name in "abc"] == ["failed", "failed", "would_clone"]
    assert "Connection refused" in str(clones["b"]["detail"])
