"""Labels, access, and hosts that share a file system."""

import os
import pwd
import socket

import pytest
from lab import run_command
from lab.conda import read_tree
from lab.environment import LocalEnvironment
from lab.mounts import in_thread_namespaces, mount


def test_label_keeps_generation(env, tmp_path):
    sibling = LocalEnvironment(tmp_path, name="sibling")
    sibling.apply("app=2")
    env.apply("app=1")
    label = {"state": "labeled", "label": "2027.01"}
    before = read_tree(env.prefix.parent)
    assert env.manage(check_mode=True, **label)["changed"]
    assert read_tree(env.prefix.parent) == before
    assert env.manage(**label)["changed"]
    for specs in (["app=2"], ["app=2", "other"], ["app=2", "other", "odd"]):
        env.apply(*specs)
    assert not env.manage(**label)["changed"]
    assert "names the generation" in env.manage(generation="current", fails=True, **label)["msg"]
    assert run_command(env.prefix.with_name("e@2027.01") / "bin/app") == "1.0"

    listing = env.manage(generation="previous", compare_to="2027.01")
    assert [item["retained"] for item in listing["generations"]] == [["labeled"], ["rollback target"], ["current"]]
    assert listing["changes"]["app"] == {"before": "1.0 0", "after": "2.0 0"}
    assert listing["changes"]["other"] == {"before": None, "after": "2.0 0"}
    env.manage(state="active", generation="2027.01")
    assert (env.run("app"), sibling.run("app")) == ("1.0", "2.0")


@pytest.mark.parametrize("options", [{"label": 2027.1}, {"label": "../x"}, {"label": "current"}])
def test_invalid_label_is_rejected(env, options):
    assert "Invalid label" in env.manage(state="labeled", fails=True, **options)["msg"]


def test_access_restricts_every_generation(env):
    nobody = pwd.getpwnam("nobody")
    env.apply("other=1")
    env.write("bin/app", "displaced")
    env.apply("other=1", "app")
    access = {"owner": "nobody", "group": str(nobody.pw_gid), "mode": "0750"}
    results = [env.apply("other=1", "app", check_mode=mode, **access) for mode in (True, False, False)]
    assert [result["changed"] for result in results] == [True, True, False]
    env.apply("other=2", "app", **access)
    run_command("touch", "bin/first", user=nobody.pw_uid, cwd=env.prefix)
    env.apply("other=2", "app", "odd")  # it inherits the access

    def list_readable_files(uid, gid):
        options = {"user": uid, "group": gid, "extra_groups": [], "cwd": env.prefix.parent}
        return run_command("sh", "-c", "find . -type f -readable 2>/dev/null; true", **options).split()

    assert sorted(map(os.path.basename, list_readable_files(1, 1))) == ["index.json", "lock"]
    assert any(path.endswith("bin/other") for path in list_readable_files(1, nobody.pw_gid))
    run_command("touch", "bin/mine", "conda-meta/history", user=nobody.pw_uid, cwd=env.prefix)
    assert "with the quotes" in env.apply("other", mode=750, fails=True)["msg"]
    assert "exists on the host" in env.apply("other", owner="no-such-user", fails=True)["msg"]


@in_thread_namespaces
def test_hosts_share_a_file_system(python_env, tmp_path):
    env = python_env
    (tmp_path / "export").mkdir()
    mount(env.prefix.parent, tmp_path / "export")
    (tmp_path / "version.py").write_text("import lazy.late; print(lazy.late.VERSION)")

    def switch_host(name):
        socket.sethostname(name)
        env.variables["inventory_hostname"] = name

    def get_versions(name):
        switch_host(name)
        activated = (
            f"CONDA_PREFIX={env.prefix}; PATH=$CONDA_PREFIX/bin:$PATH; . $CONDA_PREFIX/etc/conda/activate.d/*; app"
        )
        scripts = [env.run(executable, tmp_path / "version.py") for executable in ("python", "lazy")]
        return {*scripts, run_command("sh", "-c", activated)}

    for name in ("canary", "second"):
        switch_host(name)
        assert env.apply("lazy=1", "app=1")["changed"] == (name == "canary")
    env.write("notes.txt", "mine")
    switch_host("canary")
    env.apply("lazy=2", "app=2")
    assert [get_versions(name) for name in ("canary", "second", "unmanaged")] == [{"2.0"}, {"1.0"}, {"1.0"}]

    switch_host("second")
    assert not env.apply("lazy=1", "app=1")["changed"]
    assert env.apply("lazy=2", "app=2")["backups"] == {}
    assert (get_versions("unmanaged"), len(env.list_generations())) == ({"2.0"}, 2)

    for name in ("canary", "second"):
        switch_host(name)
        env.apply("lazy=2", "app=2", "other")
    assert env.manage()["generations"][0]["retained"] == ["may be in use"]
    assert (len(env.manage(state="pruned")["generations"]), env.read("notes.txt")) == (2, "mine")


@in_thread_namespaces
def test_retired_host_releases_its_generation(env, tmp_path):
    (tmp_path / "export").mkdir()
    mount(env.prefix.parent, tmp_path / "export")
    for name, spec in (("old", "other=1"), ("new", "other=2")):
        socket.sethostname(f"{name}.example")
        env.variables["inventory_hostname"] = name
        env.apply(spec)
    assert [item["hosts"] for item in env.manage()["generations"]] == [["old.example"], ["new.example"]]
    assert "Run the task on a host that remains" in env.manage(state="retired", host="new", fails=True)["msg"]

    before = read_tree(env.prefix.parent)
    predicted = env.manage(state="retired", host="old", check_mode=True)
    assert (read_tree(env.prefix.parent), env.run("other")) == (before, "1.0")
    result = env.manage(state="retired", host="old")
    assert (result["changed"], result["diff"], env.run("other")) == (True, predicted["diff"], "2.0")
    assert not env.manage(state="retired", host="old")["changed"]
    env.apply("other=2", "app")
    assert (env.run("app"), len(env.list_generations())) == ("2.0", 2)


@pytest.mark.slow
def test_other_users_directory_is_not_followed(python_env, tmp_path):
    """Anyone can create a directory beside a script or an environment in /tmp."""
    env = python_env
    env.apply("python")
    for name in ("scripts", "envs/copy", "envs/new"):
        directory = (tmp_path / name).with_name(f".{os.path.basename(name)}.gpufleet")
        (directory / "00000000/bin").mkdir(parents=True)
        (directory / "00000000/bin/python").symlink_to("/bin/false")
        (directory / "hosts").mkdir()
        (directory / "hosts" / socket.gethostname()).symlink_to("../00000000")
        os.chown(directory, 1, 1)
    (tmp_path / "scripts/bin").mkdir(parents=True)
    (tmp_path / "scripts/bin/job.py").write_text("print('ran')")
    assert env.run("python", tmp_path / "scripts/bin/job.py") == "ran"

    copy = tmp_path / "envs/copy"
    run_command("cp", "-al", env.prefix.resolve(), copy)
    script = f"CONDA_PREFIX={copy}; . {copy}/etc/conda/activate.d/00-*; $CONDA_PREFIX/bin/python -c 'print(1)'"
    assert run_command("sh", "-c", script) == "1"
    assert "another user created it" in LocalEnvironment(tmp_path, name="new").apply("app", fails=True)["msg"]
