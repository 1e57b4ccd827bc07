"""Users' files and mounts in an environment, through removal, rollback, cloning and crash recovery."""

import hashlib
import io
import json
import os
import tarfile
import time

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.cache import Cache
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.module_utils._common.files import write_document, write_text
from ansible_collections.gpufleet.stack.plugins.module_utils._common.platform import get_platform
from ansible_collections.gpufleet.stack.plugins.module_utils._common.protocol import ModuleCall
from ansible_collections.gpufleet.stack.plugins.module_utils._environment import (
    capture,
    clone,
    install_manifest,
    removal,
    states,
    unlinking,
)
from ansible_collections.gpufleet.stack.plugins.module_utils._environment.current import run_verify_commands
from ansible_collections.gpufleet.stack.plugins.module_utils._environment.prefix import Prefix
from ansible_collections.gpufleet.stack.plugins.module_utils._environment.records import format_revision
from ansible_collections.gpufleet.stack.plugins.module_utils._environment.transaction import Transaction
from ansible_collections.gpufleet.stack.plugins.module_utils._state import history, rollback
from lab.conda import read_tree
from lab.mounts import in_mount_namespace, mount

SITE = "lib/python3.12/site-packages"


class Environment:
    """Calls the host functions, with packages that are written directly into the prefix."""

    def __init__(self, root):
        self.root, self.path, self.prefix = root, root / "env", Prefix(root / "env")
        self.cache = Cache(str(root / "cache"))

    def write_package(self, dist, files):
        for name, text in files.items():
            write_text(self.path / name, text)
        paths = [{"_path": name, "sha256": hashlib.sha256(text.encode()).hexdigest()} for name, text in files.items()]
        record = {"files": list(files), "paths_data": {"paths": paths}}
        write_text(self.path / f"conda-meta/{dist}.json", json.dumps(record))

    def install(self, version, extra_files=()):
        """Replace the package `app`, and record the result as a verified stack."""
        transaction = Transaction(self.prefix)
        with transaction.acquire_lock(), transaction.atomic(SITE):
            unlinking.unlink_packages(
                transaction, [dist for dist in self.prefix.list_dists() if dist.startswith("app-")], {}
            )
            packages = {"app": dict.fromkeys(["bin/app", *extra_files], version)}
            if not self.prefix.list_dists():
                packages["python"] = {"etc/python.conf": "default"}
            records = [
                {"name": name, "version": version if name == "app" else "3.12", "build": "0"} for name in packages
            ]
            for record, files in zip(records, packages.values()):
                self.write_package("{name}-{version}-0".format(**record), files)
            revision = format_revision([], records, [], [])
            write_text(self.prefix.meta / "history", self.prefix.read_meta_file("history") + revision)
            install_manifest.write_install_manifest(
                self.prefix, {"pip": {}, "pins": [], "variables": [], "requests": {}, "uses_lockfile": False}, []
            )
        stack = {"root": str(self.root), "request": version, "plan": {"profile": "p"}, "prefixes": [str(self.path)]}
        history.Candidate(stack).record([], [], applied=True)

    def call(self, function, check_mode=False, **params):
        defaults = {"prefix": str(self.path), "root": str(self.root), "verify": []}
        return function(ModuleCall(defaults | params, self.cache, check_mode))

    def remove(self, check_mode=False):
        return self.call(removal.remove_environment, check_mode)

    def roll_back(self, check_mode=False):
        return self.call(rollback.restore_environments, check_mode, to="previous")

    def recover(self, check_mode=False):
        return self.call(clone.inspect_clone, check_mode, archive={"sha256": "0"}, source_digest=None)

    def extract_clone(self, files, modes=()):
        """`files` maps names to text, or to None for a directory."""
        metadata = json.dumps({"format": 1, "prefix": str(self.path), "platform": get_platform()})
        with tarfile.open(self.root / "clone.tar", "w") as archive:
            for name, text in {"conda-meta/gpufleet-clone": metadata, **files}.items():
                member = tarfile.TarInfo(name)
                member.type, member.size = tarfile.DIRTYPE if text is None else tarfile.REGTYPE, len(text or "")
                member.mode = dict(modes).get(name, 0o644)
                archive.addfile(member, io.BytesIO((text or "").encode()))
        return self.call(clone.install_clone, archive=self.cache.add(self.root / "clone.tar"))

    def fail_update(self, concurrent_edits=()):
        transaction = Transaction(self.prefix)
        with transaction.acquire_lock(), transaction.atomic(SITE):
            transaction.delete(["bin/app"])
            write_files(self.path, dict(concurrent_edits))
            run_verify_commands(self.prefix, ["false"])

    def crash_update(self):
        """Interrupt an update of `app` to 9 after it has linked the package."""
        if not (child := os.fork()):
            transaction = Transaction(self.prefix)
            with transaction.acquire_lock(), transaction.atomic(SITE):
                unlinking.unlink_packages(transaction, ["app-1-0"], {})
                transaction.add_to_journal(["conda-meta/app-9-0.json"])
                self.write_package("app-9-0", {"bin/app": "9", "etc/app.conf": "9"})
                os._exit(0)
        os.waitpid(child, 0)
        time.sleep(0.02)  # longer than the resolution of mtimes

    def find_texts(self):
        """Return the contents of all files outside the rollback snapshots, which are deleted later."""
        paths = (path for path in self.root.rglob("*") if path.is_file() and ".index" not in path.parts)
        return {path.read_text(errors="replace") for path in paths}

    def read_backups(self, result):
        return {
            os.path.relpath(path, self.path): (self.root / backup).read_text()
            for path, backup in result["backups"].items()
        }


@pytest.fixture
def env(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    environment = Environment(tmp_path)
    environment.install("1")
    return environment


def write_files(root, files):
    for name, text in files.items():
        write_text(root / name, text)


def test_absent_deletes_managed_files(env):
    env.install("2", [f"{SITE}/app.py"])
    write_text(env.path / f"{SITE}/__pycache__/app.cpython-312.pyc", "bytecode")
    assert env.remove()["changed"]
    assert not list(env.root.glob("env*"))


def test_absent_backs_up_user_files(env):
    user_files = {"notes/a.txt": "a", "etc/python.conf": "edited!", "conda-bld/recipe": "b", "conda-meta/pinned": "c"}
    write_files(env.path, user_files)
    before = read_tree(env.root)
    predicted = env.remove(check_mode=True)
    assert read_tree(env.root) == before
    result = env.remove()
    assert env.find_texts() >= set(user_files.values())
    assert result == predicted
    assert sorted(result["backups"]) == sorted(str(env.path / name.removesuffix("/recipe")) for name in user_files)
    assert not env.path.exists()
    assert not list(env.root.rglob("app"))
    assert not env.remove()["changed"]


@pytest.mark.parametrize("is_bind", [True, False])
@in_mount_namespace
def test_absent_preserves_mount(env, is_bind):
    (env.root / "datasets").mkdir()
    mount(env.path / "share/data", env.root / "datasets" if is_bind else None)
    write_files(env.path, {"share/data/train.bin": "samples", "conda-meta/pinned": "app 1.*"})
    predicted, result = env.remove(check_mode=True), env.remove()
    assert (env.path / "share/data/train.bin").read_text() == "samples"
    assert result == predicted
    assert result["preserved"] == [str(env.path / "share/data")]
    assert env.read_backups(result) == {"conda-meta/pinned": "app 1.*"}
    assert sorted(os.listdir(env.path)) == [".gpufleet-backup", "share"]
    assert not env.remove()["changed"]
    env.extract_clone({"bin/new": "new"})


@in_mount_namespace
def test_absent_on_bind_mounted_prefix(env):
    mount(env.path, env.path)
    env.install("2")
    assert [env.remove()["changed"], env.remove()["changed"], os.listdir(env.path)] == [True, False, []]


@in_mount_namespace
def test_changes_do_not_cross_mounts(env):
    write_files(env.root, {"datasets/train.pyc": "samples", "license": "key"})
    mount(env.path / "data", env.root / "datasets")
    mount(env.path / "etc/license", env.root / "license")
    env.install("2")
    with pytest.raises(StackError, match="`false` failed"):
        env.fail_update()
    assert env.roll_back()["backups"] == {}
    assert (env.path / "bin/app").read_text() == "1"
    assert capture.inspect_source(ModuleCall(str(env.path), env.cache, False))["mount_points"] == [
        str(env.path / "data"),
        str(env.path / "etc/license"),
    ]
    for name in ("data/train.pyc", "etc/license"):
        with pytest.raises(StackError, match="is a mount point"):
            env.extract_clone({name: "overwritten"})
    env.extract_clone({"data": None, "bin/new": "new"})
    assert [(env.root / name).read_text() for name in ("datasets/train.pyc", "license")] == ["samples", "key"]


@in_mount_namespace
def test_rollback_does_not_write_into_mount(env):
    write_text(env.path / "data/old.csv", "hidden by the mount")
    env.install("2")
    mount(env.path / "data")
    env.roll_back()
    assert ((env.path / "bin/app").read_text(), os.listdir(env.path / "data")) == ("1", [])


def test_rollback_backs_up_user_changes(env):
    env.install("2")
    moved = {"etc/python.conf": "edited!", "conda-meta/pinned": "manual 1.*", "bin/app": "patched"}
    manual_pip = {f"{SITE}/tool.py": "pip tool", f"{SITE}/tool-1.dist-info/RECORD": "tool.py,,"}
    unmanaged = {"work/vendor.pyc": "vendor", "work/__pycache__/a.cpython-312.pyc": "a", "conda-meta/notes": "notes"}
    write_files(env.path, moved | manual_pip | unmanaged)
    (env.path / "checkpoints").mkdir()
    env.write_package("manual-1-0", {"bin/manual": "conda tool"})
    expected = moved | manual_pip | {"bin/manual": "conda tool"}

    predicted, result = env.roll_back(check_mode=True), env.roll_back()
    assert env.find_texts() >= {*expected.values(), *unmanaged.values()}
    assert (env.prefix.list_versions(), (env.path / "etc/python.conf").read_text()) == (
        {"app": "1", "python": "3.12"},
        "default",
    )
    assert all((env.path / name).exists() for name in [*unmanaged, "checkpoints"])
    assert result["backups"] == predicted["backups"]

    for version in "345":
        env.install(version)
    env.roll_back()
    backups = env.read_backups(result)
    assert backups.pop("conda-meta/manual-1-0.json")
    assert backups == expected


def test_rollback_backs_up_file_at_restored_path(env):
    env.install("2", ["bin/train", "share/app/data"])
    env.install("3")
    write_files(env.path, {"bin/train/notes": "directory", "share": "file"})
    (env.path / "bin/train/empty").mkdir()
    predicted, result = env.roll_back(check_mode=True), env.roll_back()
    assert env.read_backups(result) == {"bin/train/notes": "directory", "share": "file"}
    assert result["backups"] == predicted["backups"]
    assert [(env.path / name).read_text() for name in ("bin/train", "share/app/data")] == ["2", "2"]


def test_backup_preserves_directory_mode(env):
    env.install("2", ["private/token"])
    write_text(env.path / "private/token", "s3cret")
    (env.path / "private").chmod(0o700)
    env.install("3")
    assert (env.path / ".gpufleet-backup/1/private").stat().st_mode & 0o777 == 0o700


def test_second_clone_preserves_modified_files(env):
    env.extract_clone({"work/results.csv": "header", "work/config": "one", "work/stale": "stale"})
    write_files(env.path, {"work/results.csv": "a week of results", "work/config": "two"})
    env.write_package("manual-1-0", {"bin/manual": "conda tool"})
    result = env.extract_clone({"work/config": "new"})
    assert {path.name: path.read_text() for path in env.path.glob("work/*")} == {
        "results.csv": "a week of results",
        "config": "new",
    }
    assert sorted(env.read_backups(result)) == ["bin/manual", "conda-meta/manual-1-0.json", "work/config"]
    assert env.read_backups(result)["work/config"] == "two"


def test_clone_metadata_format_1(env):
    write_text(env.path / "work/results.csv", "a week of results")
    write_text(env.root / "outside", "outside")
    files = ["bin/app", "conda-meta/app-1-0.json", "work/results.csv", "../outside", str(env.root / "outside")]
    write_document(env.prefix.meta / "gpufleet-clone", 1, {"sha256": "0", "fingerprint": "0", "files": files})
    env.extract_clone({"bin/new": "new"})
    assert (env.path / "work/results.csv").exists()
    assert (env.root / "outside").exists()
    assert not (env.path / "bin/app").exists()


@pytest.mark.parametrize("exists", [True, False])
def test_clone_keeps_private_directory_private(env, exists):
    if exists:
        (env.path / "keys").mkdir(0o755)
    env.extract_clone({"keys": None, "keys/api.key": "s3cret"}, modes={"keys": 0o700})
    directory_mode, file_mode = ((env.path / name).stat().st_mode & 0o777 for name in ("keys", "keys/api.key"))
    assert (directory_mode, file_mode) == ((0o755, 0o600) if exists else (0o700, 0o644))


@pytest.mark.parametrize("name", [".index/state/bin/app", ".gpufleet-backup/1/file", "envs/other/bin/app"])
def test_clone_rejects_reserved_directory(env, name):
    with pytest.raises(StackError, match="is reserved"):
        env.extract_clone({name: "text"})


def test_failed_update_preserves_concurrent_edits(env):
    edits = {"etc/python.conf": "edited!", "conda-meta/pinned": "app 1.*", "vendor.pyc": "vendor"}
    with pytest.raises(StackError) as failure:
        env.fail_update(edits)
    assert env.find_texts() >= set(edits.values())
    assert ".gpufleet-backup/1/etc/python.conf" in str(failure.value)
    assert [(env.path / name).read_text() for name in ("bin/app", "etc/python.conf")] == ["1", "default"]


def test_failed_update_backs_up_replaced_user_file(env):
    write_text(env.path / "etc/mine.conf", "original")
    with pytest.raises(StackError, match="have backups"):
        env.fail_update({"etc/mine.conf": "from a link script"})
    assert env.find_texts() >= {"original", "from a link script"}


def test_capture_key_covers_private_directory(env):
    before = capture.compute_content_digest(env.prefix)
    (env.path / "etc").chmod(0o700)
    assert capture.compute_content_digest(env.prefix) != before


def test_recovery_backs_up_work_since_crash(env):
    env.crash_update()
    write_files(env.path, {"etc/app.conf": "edited", "conda-meta/pinned": "app 9.*", "vendor.pyc": "vendor"})
    env.write_package("manual-1-0", {"bin/manual": "conda tool"})
    predicted, result = env.recover(check_mode=True), env.recover()
    assert env.find_texts() >= {"edited", "app 9.*", "vendor", "conda tool"}
    assert env.prefix.list_versions() == {"app": "1", "python": "3.12"}
    assert result["backups"] == predicted["backups"]
    assert sorted(env.read_backups(result)) == [
        "bin/manual",
        "conda-meta/manual-1-0.json",
        "conda-meta/pinned",
        "etc/app.conf",
    ]


def test_recovery_does_not_write_through_symlink(env):
    env.crash_update()
    (env.path / "bin").rename(env.root / "outside")
    (env.root / "outside/app").unlink()
    (env.path / "bin").symlink_to(env.root / "outside")
    with pytest.raises(StackError, match="through a symlink"):
        env.recover()
    assert os.listdir(env.root / "outside") == []


@pytest.mark.parametrize("name", ["../outside/file", "{root}/outside/file", "link/file"])
def test_record_cannot_delete_outside_prefix(env, name):
    write_text(env.root / "outside/file", "outside")
    (env.path / "link").symlink_to("../outside")
    write_text(env.prefix.meta / "app-1-0.json", json.dumps({"files": [name.format(root=env.root)]}))
    with pytest.raises(StackError, match="leads out of the prefix"):
        env.install("2")
    env.remove()
    assert (env.root / "outside/file").exists()


def test_pip_record_cannot_delete_outside_prefix(env):
    write_text(env.root / "outside/file", "outside")
    write_text(env.path / SITE / "tool-1.dist-info/RECORD", "../../../../outside/file,,\nlink/file,,\n")
    (env.path / SITE / "link").symlink_to(env.root / "outside")
    env.extract_clone({"bin/new": "new"})
    assert (env.root / "outside/file").exists()


def test_state_name_cannot_leave_prefix(env):
    write_text(env.root / "outside/file", "outside")
    (env.path / ".index").mkdir()
    env.prefix.write_state_id("../../outside")
    with pytest.raises(StackError, match="Invalid path"):
        env.install("2")
    with pytest.raises(StackError, match="Invalid path"):
        states.find_snapshot(env.prefix, "../../outside")
    assert ((env.root / "outside/file").exists(), (env.path / "bin/app").read_text()) == (True, "1")


@pytest.mark.parametrize("name", [".gpufleet-work", ".index"])
def test_internal_directory_cannot_be_symlink(env, name):
    write_text(env.root / "outside/file", "outside")
    (env.path / name).symlink_to(env.root / "outside")
    with pytest.raises(StackError, match="symlink or a mount point"):
        env.install("2")
    assert os.listdir(env.root / "outside") == ["file"]


def test_record_through_internal_symlink_is_managed(env):
    (env.path / "lib").mkdir()
    (env.path / "lib64").symlink_to("lib")
    env.install("2", ["lib64/libapp.so"])
    env.install("3")
    assert not (env.path / ".gpufleet-backup").exists()
    assert not (env.path / "lib/libapp.so").exists()
