"""What users add survives a switch, a rollback and garbage collection."""

import json
import os
import shutil
from pathlib import Path

from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.operation import PlannedEnv
from lab.channel import PREFIX
from lab.mounts import in_thread_namespaces, mount

SITE_PACKAGES = "lib/python3.12/site-packages"


def read_backups(result):
    return {os.path.basename(path): Path(backup).read_text() for path, backup in result["backups"].items()}


def apply_as_predicted(env, *packages, **options):
    predicted, result = (env.apply(*packages, check_mode=mode, **options) for mode in (True, False))
    assert predicted["backups"] == result["backups"]
    return result


def test_additions_follow_each_switch(env):
    env.apply("app=1")
    record = {"name": "manual", "version": "1", "build": "0", "files": ["share/manual"]}
    env.write("conda-meta/manual-1-0.json", json.dumps(record))
    env.write("share/manual", str(env.prefix.resolve()))
    env.write("bin/mine", f"#!{env.prefix.resolve()}/bin/app")
    env.write("obsolete.txt", "")
    env.write("log.txt", log := f"ran in {env.prefix.resolve()}")
    (env.prefix / "empty").mkdir(0o700)

    def assert_additions():
        generation = env.prefix.resolve()
        assert (env.read("share/manual"), env.read("bin/mine")) == (str(generation), f"#!{generation}/bin/app")
        assert (env.read("log.txt"), (env.prefix / "empty").stat().st_mode & 0o777) == (log, 0o700)

    assert env.apply("app=2", verify=["test -f $CONDA_PREFIX/log.txt"])["packages"]["manual"] == "1"
    assert_additions()
    (env.prefix / "obsolete.txt").unlink()
    env.write("later.txt", "later")
    env.write("conda-meta/pinned", "odd 1.*\n")
    assert [env.roll_back()["changed"] for _run in range(2)] == [True, False]
    assert_additions()
    assert (env.run("app"), env.read("later.txt"), env.read("conda-meta/pinned")) == ("1.0", "later", "odd 1.*\n")
    assert not (env.prefix / "obsolete.txt").exists()
    assert "rolled back" in env.apply("app=2", fails=True)["msg"]

    assert [env.apply("app=1", spec)["backups"] for spec in ("other=1", "other=2")] == [{}, {}]
    assert_additions()
    assert len(env.list_generations()) == 2


def test_edited_configuration_follows_its_package(env):
    for version in ("1", "2"):
        env.channel.add("configured", version, files={"etc/site.conf": f"root={PREFIX}"})
    env.apply("configured=1")
    env.write("etc/site.conf", env.read("etc/site.conf") + " edited")
    assert not env.apply("configured=1")["changed"]
    assert env.apply("configured=1", "other", verify=["true"])["backups"] == {}
    assert env.read("etc/site.conf") == (edited := f"root={env.prefix.resolve()} edited")
    assert read_backups(env.apply("configured=2", "other")) == {"site.conf": edited}


def test_collection_backs_up_late_files(env):
    env.apply("other=1")
    first = env.prefix.resolve()
    env.apply("other=2")
    (first / "checkpoint").write_text("written by a job after the switch")
    env.write("bin/other", "")
    repair = apply_as_predicted(env, "other=2")  # the rollback target stays
    assert read_backups(repair) == {"other": ""}
    env.write("bin/app", "mine")
    result = apply_as_predicted(env, "other=2", "app")
    assert read_backups(result) == {"app": "mine", "checkpoint": "written by a job after the switch"}


def test_new_settings_back_up_reverted_files(env):
    env.channel.add("scripted", "1", post_link='echo default > "$PREFIX/generated"')
    env.apply("scripted")
    env.write("generated", "edited")
    assert read_backups(apply_as_predicted(env, "scripted", variables={"A": "1"})) == {"generated": "edited"}


def test_migration_backs_up_patched_files(env):
    env.apply("app=1", in_place=True)
    manifest = json.loads(env.read("conda-meta/gpufleet-receipt"))
    del manifest["stamps"]  # release 0.1.0 wrote none, so the patch does not count as corruption
    env.write("conda-meta/gpufleet-receipt", json.dumps(manifest))
    env.write("bin/app", "patched")
    assert read_backups(apply_as_predicted(env, "app=1", variables={"A": "1"})) == {"app": "patched"}


def test_rollback_backs_up_conflicts(env):
    env.apply("app=1", "other")
    env.apply("app=1", prune=True)
    env.write("bin/other", "mine")
    predicted, result = env.roll_back(check_mode=True), env.roll_back()
    assert (predicted["backups"], read_backups(result)) == (result["backups"], {"other": "mine"})


@in_thread_namespaces
def test_mount_stays_reachable(env):
    env.apply("other=1")
    mount(env.prefix / "data")
    env.write("data/set", "data")
    for specs in (["other=2"], ["other=2", "app"], ["other=1", "app"]):
        env.apply(*specs)
    assert env.read("data/set") == "data"
    assert "has the mounts" in env.apply(state="absent", fails=True)["msg"]
    assert env.read("data/set") == "data"


def test_absent_removes_all_generations(env):
    env.apply("other=1")
    first = env.prefix.resolve()
    env.manage(state="labeled", label="paper")
    env.apply("other=2")
    assert "e@paper" in env.apply(state="absent", fails=True)["msg"]
    env.manage(state="unlabeled", label="paper")
    (first / "late.txt").write_text("late")
    env.write("notes.txt", "notes")
    assert [env.apply(state="absent", check_mode=mode)["changed"] for mode in (True, False, False)] == [
        True,
        True,
        False,
    ]
    assert os.listdir(env.prefix.parent) == ["e.gpufleet-backup"]
    assert sorted(path.read_text() for path in env.prefix.parent.rglob("*") if path.is_file()) == ["late", "notes"]


def test_unlocked_python_is_carried(env):
    """Another tool installed it, so it has no tree."""
    env.apply("other=1")
    files = ["bin/python", "lib/python3.12/site-packages/README.txt"]
    env.write(
        "conda-meta/python-3.12.1-0.json",
        json.dumps({"name": "python", "version": "3.12.1", "build": "0", "files": files}),
    )
    for name in (*files, "lib/python3.12/site-packages/mine.py"):
        env.write(name, "mine")
    assert env.apply("other=2")["backups"] == {}
    assert {"README.txt", "mine.py", "zz-gpufleet_generation.pth"} < set(
        os.listdir(env.prefix / "lib/python3.12/site-packages")
    )


def test_package_without_tree_is_carried(env):
    env.apply("app=1", "odd")
    shutil.rmtree(env.generations_directory / "trees")
    assert "odd" in env.apply("app=2", verify=["odd"])["packages"]
    assert (env.run("odd"), "odd" in env.apply("app=2")["packages"]) == ("1!2.0+local", True)
    env.roll_back()
    assert (env.run("app"), env.run("odd")) == ("1.0", "1!2.0+local")


def test_settings_follow_into_reused_generation(env):
    env.apply("other=1")
    first = env.prefix.resolve()
    env.write("conda-meta/state", '{"env_vars": {"TOKEN": "revoked"}}')
    env.apply("other=2")
    (env.prefix / "conda-meta/state").unlink()
    env.apply("other=1")
    assert (env.prefix.resolve(), (env.prefix / "conda-meta/state").exists()) == (first, False)


def test_private_directory_and_generated_configuration(env):
    env.channel.add("scripted", "1", files={"etc/app/default": ""}, post_link='echo default > "$PREFIX/etc/app/made"')
    env.apply("scripted")
    env.write("etc/app/made", "secret")
    (env.prefix / "etc/app").chmod(0o700)
    assert env.apply("scripted", "other")["backups"] == {}
    assert (env.read("etc/app/made"), (env.prefix / "etc/app").stat().st_mode & 0o777) == ("secret", 0o700)


def add_distribution(env, name, version, requirement="none"):
    """Add what `pip install` would."""
    metadata = f"{name}-{version}.dist-info"
    files = {f"{name}/__init__.py": "", f"{metadata}/METADATA": f"Name: {name}\nRequires-Dist: {requirement}\n"}
    files |= {f"{metadata}/RECORD": "".join(f"{path},,\n" for path in files)}
    for path, text in (files | {f"{name}/__pycache__/__init__.cpython-312.pyc": ""}).items():
        env.write(f"{SITE_PACKAGES}/{path}", text)


def test_rollback_follows_manual_packages(env):
    env.channel.add("python", "3.12.0")
    env.apply("python=3.12.0", "app=1")
    for name in ("upgraded", "removed"):
        add_distribution(env, name, "1")
    env.apply("python=3.12.0", "app=2")
    for path in list(env.prefix.glob(f"{SITE_PACKAGES}/[ur]*")):
        shutil.rmtree(path)
    add_distribution(env, "upgraded", "2")
    add_distribution(env, "app", "7")

    predicted, result = (env.roll_back(check_mode=check_mode) for check_mode in (True, False))
    assert predicted["diff"] == result["diff"]
    assert [line.split(":")[0] for line in result["diff"][0]["after"].splitlines()] == ["generation", "app", "lib"]
    assert not list(env.prefix.glob(f"{SITE_PACKAGES}/removed*"))
    assert [path.name for path in env.prefix.glob(f"{SITE_PACKAGES}/upgraded-*")] == ["upgraded-2.dist-info"]
    assert env.manage(compare_to=predicted["generations"][1]["id"])["changes"].keys() == {"app", "lib"}


def test_plan_keeps_dependencies_of_manual_pip_package(env):
    env.channel.add("python", "3.12.0")
    for name, requirement in (("direct", "Indirect>=1"), ("indirect", 'optional; extra == "all"'), ("optional", "x")):
        metadata = {f"{SITE_PACKAGES}/{name}-1.dist-info/METADATA": f"Requires-Dist: {requirement}\n"}
        env.channel.add(f"py-{name}", "1", ["python"], metadata)
    env.apply("python=3.12.0", "py-direct", "py-indirect", "py-optional", operation=PlannedEnv)
    add_distribution(env, "manual", "1", "direct (>=1)")
    assert set(env.apply("python=3.12.0", operation=PlannedEnv)["packages"]) == {"python", "py-direct", "py-indirect"}
    assert not env.apply("python=3.12.0", operation=PlannedEnv)["changed"]
