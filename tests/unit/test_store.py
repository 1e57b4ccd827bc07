import gzip
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common import download
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._fetch.mirrors import Mirrors
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.garbage_collection import delete_garbage
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore
from lab.server import Server

CONTENT = b"payload" * 1000
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "READ_TIMEOUT_SECONDS", 0.5)
    monkeypatch.setattr(download, "INITIAL_BACKOFF_SECONDS", 0)
    (tmp_path / "file.bin").write_bytes(CONTENT)
    with Server(tmp_path) as server:
        yield server


def open_store(tmp_path, offline=False, **mirrors):
    return ArtifactStore(Settings(tmp_path / "store", Mirrors(mirrors), offline))


def test_concurrent_fetches_share_download(server, tmp_path):
    with ThreadPoolExecutor(8) as pool:
        blobs = list(pool.map(lambda _: open_store(tmp_path).fetch(f"{server.url}/file.bin", SHA256), range(8)))
    assert blobs == [{"sha256": SHA256, "name": "file.bin"}] * 8
    assert len(server.requests) == 1


@pytest.mark.parametrize("fault", ["503", "cut", "stall", "drop"])
def test_persistent_fault_names_mirror_key(server, tmp_path, fault):
    store = open_store(tmp_path, miniforge=server.url)
    url = store.mirrors.get_url("miniforge", "file.bin")
    server.faults["file.bin"] = [fault] * (download.MAX_ATTEMPTS + 1)
    with pytest.raises(StackError, match="key 'miniforge' in stack_mirrors"):
        store.fetch(url)
    assert store.path(store.fetch(url)).read_bytes() == CONTENT


def test_checksum_mismatch_is_rejected(server, tmp_path):
    with pytest.raises(StackError, match=f"its sha256 is {SHA256}"):
        open_store(tmp_path).fetch(f"{server.url}/file.bin", "sha256:" + "0" * 64)
    assert not list((tmp_path / "store").glob("blobs/*"))


def test_offline_uses_stored_downloads(server, tmp_path):
    with pytest.raises(StackError, match="stack_offline"):
        open_store(tmp_path, offline=True).fetch(f"{server.url}/file.bin")
    assert not server.requests
    assert open_store(tmp_path).fetch(f"{server.url}/file.bin") == open_store(tmp_path, offline=True).fetch(
        f"{server.url}/file.bin"
    )


def test_newer_store_format_is_rejected(tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "store/store.json").write_text('{"format": 99}')
    with pytest.raises(StackError, match="Upgrade gpufleet"):
        open_store(tmp_path)


def test_download_key_ignores_credentials(tmp_path):
    store = ArtifactStore(Settings(tmp_path, Mirrors({})), lambda url, target, _etag: target.write_text(url))
    one = store.fetch("https://ann:old@files.example.org/get?id=1")
    assert store.fetch("https://ann:new@files.example.org/get?id=1") == one
    assert store.fetch("https://ann:old@files.example.org/get?id=2") != one


def test_unmanaged_temp_directory_stays(tmp_path):
    store = open_store(tmp_path)
    with store.create_temp_directory() as managed:
        unmanaged = store.root / "tmp" / "thesis"
        unmanaged.mkdir()
        for directory in (managed, unmanaged):
            os.utime(directory, (0, 0))
        delete_garbage(store, [], 30)
        assert list(unmanaged.parent.iterdir()) == [unmanaged]


def test_download_is_found_by_md5(server, tmp_path):
    url = f"{server.url}/file.bin"
    blob = open_store(tmp_path).fetch(url, SHA256)
    assert open_store(tmp_path, offline=True).fetch(url, hashlib.md5(CONTENT).hexdigest()) == blob
    with pytest.raises(StackError, match="its md5 is"):
        open_store(tmp_path).fetch(url, "0" * 32)


def validate_payload(path):
    if path.read_bytes() != CONTENT:
        raise StackError("Invalid file.bin", "expected the payload", "Repair the mirror.")


def test_rejected_download_is_not_stored(server, tmp_path):
    server.faults["file.bin"] = ["truncated"]
    with pytest.raises(StackError, match="expected the payload"):
        open_store(tmp_path).fetch(f"{server.url}/file.bin", validate=validate_payload)
    assert not list((tmp_path / "store").glob("blobs/*"))


def test_invalid_stored_download_is_replaced(server, tmp_path):
    server.faults["file.bin"] = ["truncated"]
    store, url = open_store(tmp_path), f"{server.url}/file.bin"
    assert store.fetch(url)["sha256"] != SHA256
    assert [store.fetch(url, validate=validate_payload)["sha256"] for _ in range(2)] == [SHA256] * 2
    assert len(server.requests) == 2


def test_changed_mirror_downloads_again(tmp_path):
    def fetch(mirror, offline=False):
        store = open_store(tmp_path, offline, github=mirror)
        return store.path(store.fetch("https://github.com/file")).read_text()

    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(name)
    with Server(tmp_path) as server:
        assert [fetch(f"{server.url}/{name}") for name in "aab"] == ["a", "a", "b"]
        assert fetch(f"{server.url}/other", offline=True) == "b"
        assert len(server.requests) == 2


def test_changed_file_url_is_read_again(tmp_path):
    store, path = open_store(tmp_path), tmp_path / "file"
    for content in ("old", "rebuilt"):
        path.write_text(content)
        assert store.path(store.fetch(path.as_uri())).read_text() == content
    path.unlink()
    assert store.path(store.fetch(path.as_uri())).read_text() == "rebuilt"


@pytest.mark.parametrize(
    ("name", "invalid", "valid"),
    [
        ("fix.patch", b"\n<!DOCTYPE html><title>Sign in</title>", b"--- a/index.html\n+<html>"),
        ("data.csv", b"", b"a,b"),
        ("source.tar.gz", b'{"error": "quota"}', gzip.compress(b"tar")),
        ("a.whl", b"PK\3\4 truncated", b"PK\5\6" + bytes(18)),
        ("installer.sh.sha256", b"Maintenance", SHA256.encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_file_type_is_not_cached(server, tmp_path, name, invalid, valid):
    store = open_store(tmp_path)
    (tmp_path / name).write_bytes(invalid)
    with pytest.raises(StackError, match="give a checksum"):
        store.fetch(f"{server.url}/{name}")
    (tmp_path / name).write_bytes(valid)
    assert store.path(store.fetch(f"{server.url}/{name}")).read_bytes() == valid
