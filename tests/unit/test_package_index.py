"""stack_index: what an export holds, and which files it may change."""

import errno
import hashlib
import json
import os
import stat
import zipfile

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._builds.relocatable_wheel import record_prefix
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.namespaces import Namespace
from lab.channel import Channel
from lab.conda import create_wheel, read_tree
from lab.package_index import IndexController
from lab.server import Server


@pytest.fixture
def controller(tmp_path, monkeypatch):
    controller = IndexController(tmp_path, monkeypatch)
    controller.fetch("app", "patched")
    return controller


def get_blob_path(controller, name):
    return controller.store.path(next(record for record in controller.lock.conda if record["name"] == name))


def test_records_have_patched_dependencies(controller):
    assert controller.export()["conda_packages"] == 3
    record, content = (
        controller.read_records()["patched-1.0-0.tar.bz2"],
        get_blob_path(controller, "patched").read_bytes(),
    )
    assert (record["depends"], record["track_features"]) == (["lib"], "slow")
    assert (record["sha256"], record["size"]) == (hashlib.sha256(content).hexdigest(), len(content))
    assert controller.read_records("noarch") == {}


def test_check_mode_predicts_and_second_run_changes_nothing(controller):
    predicted = controller.export(check_mode=True)
    assert predicted["changed"] and not controller.dest.parent.exists()
    assert controller.export() == predicted
    inodes = {path: path.stat().st_ino for path in controller.dest.rglob("*")}
    assert [controller.export(check_mode=True)["changed"], controller.export()["changed"]] == [False, False]
    assert {path: path.stat().st_ino for path in controller.dest.rglob("*")} == inodes


@pytest.mark.parametrize("can_link", [True, False])
def test_export_is_readable_by_other_users(controller, monkeypatch, can_link):
    def fail_link(*_args):
        raise OSError(errno.EXDEV, "cross-device link")

    monkeypatch.setattr(os, "link", os.link if can_link else fail_link)
    umask = os.umask(0o077)
    try:
        assert [controller.export()["changed"], controller.export()["changed"]] == [True, False]
    finally:
        os.umask(umask)
    assert {stat.S_IMODE(path.lstat().st_mode) for path in controller.dest.parent.rglob("*")} == {0o755, 0o644}
    package = controller.dest / "conda/linux-64/app-1.0-0.tar.bz2"
    assert package.read_bytes() == get_blob_path(controller, "app").read_bytes()
    assert package.samefile(get_blob_path(controller, "app")) == can_link


def test_only_stale_managed_files_are_removed(controller):
    controller.export()
    (controller.dest / "conda/linux-64/notes.txt").write_text("text")
    (controller.dest / "conda/linux-64/lib-1.0-0.tar.bz2").unlink()
    get_blob_path(controller, "app").chmod(0o600)
    before = read_tree(controller.dest)
    predicted = controller.export(check_mode=True, exclude=["Patched-*"])
    assert read_tree(controller.dest) == before
    assert controller.export(exclude=["Patched-*"]) == predicted
    assert predicted["skipped_packages"] == {
        "conda/linux-64/app-1.0-0.tar.bz2": "private",
        "conda/linux-64/patched-1.0-0.tar.bz2": "excluded",
    }
    assert sorted(os.listdir(controller.dest / "conda/linux-64")) == ["lib-1.0-0.tar.bz2", "notes.txt", "repodata.json"]
    assert list(controller.read_records()) == ["lib-1.0-0.tar.bz2"]


@pytest.mark.parametrize(
    ("has_export", "name", "expected"),
    [(False, "thesis.txt", "not an earlier export"), (True, "conda/linux-64/app-1.0-0.tar.bz2", "no export created")],
)
def test_other_files_are_not_replaced(controller, has_export, name, expected):
    controller.dest.mkdir(parents=True)
    if has_export:
        controller.export(exclude=["app-*"])
    (controller.dest / name).write_text("text")
    before = read_tree(controller.dest)
    assert expected in controller.export()["msg"]
    assert read_tree(controller.dest) == before


def test_marker_cannot_name_files_outside(controller):
    controller.export()
    (controller.dest / ".gpufleet-index.json").write_text(json.dumps({"format": 1, "files": {"conda/../../a": None}}))
    (outside := controller.dest.parent / "a").touch()
    assert controller.export()["failed"] and outside.exists()


def test_interrupted_export_is_completed(controller, monkeypatch):
    link = os.link

    def link_and_interrupt(*args):
        link(*args)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "link", link_and_interrupt)
        controller.export()
    assert [controller.export()["changed"], len(controller.read_records())] == [True, 3]


def test_corrupt_blob_is_not_exported(controller):
    get_blob_path(controller, "app").write_text("altered")
    assert "the store's copy is corrupt" in controller.export()["msg"]
    assert not controller.dest.exists()


def test_store_without_locks_does_not_empty_export(controller, tmp_path):
    controller.export()
    controller.start_run(stack_store=str(tmp_path / "other"))
    assert "it has no lock" in controller.export()["msg"]
    assert len(controller.read_records()) == 3


def test_newest_lock_wins_file_name_and_credentials_are_omitted(controller, tmp_path):
    controller.export()
    other = Channel(tmp_path / "served/t/secret-token/other").add("app", "1.0", files={"bin/app": "other"})
    with Server(tmp_path / "served") as server:
        channel = server.url.replace("://", "://user:secret-password@") + "/t/secret-token/other"
        controller.fetch("app", channels=[channel], prefix="/envs/other", lock_dir=str(tmp_path / "locks"))
    [warning] = controller.export()["warnings"]
    assert f"named app-1.0-0.tar.bz2. Exporting the one from {server.url}/other, not" in warning
    assert (controller.dest / "conda/linux-64" / other.name).read_bytes() == other.read_bytes()
    assert controller.read_records()[other.name]["depends"] == []
    for path in controller.dest.rglob("*.json"):
        assert "secret" not in path.read_text() and "://" not in path.read_text()


def test_package_without_sha256_in_lock(controller):
    path = controller.channel.directory / "noarch/repodata.json"
    repodata = json.loads(path.read_text())
    expected = repodata["packages"]["data-1!2.0+local-0.tar.bz2"].pop("sha256")
    path.write_text(json.dumps(repodata))
    controller.start_run()
    controller.fetch("data", prefix="/envs/data")
    controller.export()
    assert [record["sha256"] for record in controller.read_records("noarch").values()] == [expected]


def test_built_wheels_need_option_and_no_prefix(controller, tmp_path):
    portable, embedded = (create_wheel(tmp_path, name, "1.0+cu12") for name in ("My_Kernel", "embedded"))
    record_prefix(embedded, tmp_path)
    for wheel in (portable, embedded):
        controller.store.put_value(Namespace.BUILDS, wheel.name, {"artifact": controller.store.add(wheel)})
    assert [controller.export()["pip_packages"], controller.export(built_wheels=True)["pip_packages"]] == [0, 1]
    metadata = zipfile.Path(portable, "My_Kernel-1.0+cu12.dist-info/METADATA").read_bytes()
    sha256, metadata_sha256 = (hashlib.sha256(content).hexdigest() for content in (portable.read_bytes(), metadata))
    link = f'href="My_Kernel-1.0%2Bcu12-py2.py3-none-any.whl#sha256={sha256}"'
    link += f' data-core-metadata="sha256={metadata_sha256}"'
    assert link in (controller.dest / "simple/my-kernel/index.html").read_text()
    assert (controller.dest / f"simple/my-kernel/{portable.name}.metadata").read_bytes() == metadata
    controller.export()
    assert os.listdir(controller.dest / "simple") == ["index.html"]
