"""Garbage collection keeps every blob that may still be needed."""

import json
import os

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.export import render_explicit_lock
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.garbage_collection import (
    delete_garbage,
    is_garbage,
    list_blobs,
)
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore
from lab.mounts import in_mount_namespace, mount


@pytest.fixture
def store(tmp_path):
    return ArtifactStore(Settings.read({"stack_store": str(tmp_path / "store")}.get))


@pytest.fixture
def unused_blob(store, tmp_path):
    (tmp_path / "old.conda").write_text("package")
    blob = store.fetch((tmp_path / "old.conda").as_uri())
    os.utime(store.path(blob), (0, 0))
    return blob


def list_garbage(store, *lock_dirs):
    return [blob for blob in list_blobs(store, lock_dirs) if is_garbage(blob, 30)]


def test_lock_dir_protects_packages(store, unused_blob, tmp_path):
    (tmp_path / "no-lock.json").write_text("[1, null]")
    assert [blob["name"] for blob in list_garbage(store, tmp_path)] == ["old.conda"]
    (tmp_path / "lock.json").write_text(json.dumps({"conda": [unused_blob]}))
    assert list_garbage(store, tmp_path) == []


@pytest.mark.parametrize("content", [b"", b'{"conda": [', b"<<<<<<< HEAD\n{}", b'"\xff"'])
def test_unreadable_lock_fails(store, tmp_path, content):
    (tmp_path / "lock.json").write_bytes(content)
    with pytest.raises(StackError, match=r"lock\.json needs: it is not valid JSON"):
        list_garbage(store, tmp_path)


def test_file_as_lock_dir_fails(store, tmp_path):
    (tmp_path / "lock.json").write_text("{}")
    with pytest.raises(NotADirectoryError):
        list_garbage(store, tmp_path / "lock.json")


def test_concurrently_used_blob_stays(store, unused_blob):
    garbage = list_garbage(store)
    assert store.has(unused_blob)
    delete_garbage(store, garbage, 30)
    assert (len(garbage), store.has(unused_blob)) == (1, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_explicit_lock_protects_packages(store, tmp_path, encoding):
    needed = ["x264-1!164-0.conda", "Py_Yaml-6.0-cp312-cp312-linux_x86_64.whl", "py-sdist-1.0.tar.gz", "direct.zip"]
    others = ["x264-1!163-0.conda", "Py_Yaml-6.0.1-cp312-cp312-linux_x86_64.whl"]
    urls = {}
    for name in needed + others:
        (tmp_path / name).write_bytes(b"\xff" + name.encode())
        urls[name] = (tmp_path / name).as_uri()
        os.utime(store.path(store.fetch(urls[name])), (0, 0))
    record = {"name": "x264", "version": "1!164", "build": "0", "url": urls[needed[0]], "md5": "0" * 32}
    pip = {
        "py-yaml": {"version": "6.0", "direct_url": None},
        "py-sdist": {"version": "1.0", "direct_url": None},
        "direct": {"version": "2", "direct_url": {"url": "https://example.org/direct.zip", "subdirectory": "a/b"}},
    }
    (tmp_path / "gpu01.lock").write_text(render_explicit_lock({"records": [record], "pip": pip})[0], encoding)
    assert {blob["name"] for blob in list_garbage(store, tmp_path)} == set(others)


@in_mount_namespace
def test_only_managed_temp_files_are_deleted(tmp_path):
    store = ArtifactStore(Settings.read({"stack_store": str(tmp_path / "store")}.get))
    foreign_files = [tmp_path / "data/file", store.root / "thesis/.partial-draft123", store.root / "refs/solves/notes"]
    temp_files = [store.root / "blobs/.partial-abcd1234", store.root / "tmp/scratch-1/file"]
    for path in foreign_files + temp_files:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    mount(store.root / "tmp/scratch-1/data", tmp_path / "data")
    for path in store.root.rglob("*"):
        os.utime(path, (0, 0))
    delete_garbage(store, [], 30)
    assert [path for path in foreign_files + temp_files if path.exists()] == foreign_files
