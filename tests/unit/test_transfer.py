import shutil

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.cache import Cache
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible import transfer
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._fetch.mirrors import Mirrors
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore

CONTENTS = [b"a" * 40, b"b" * 40, b"c" * 40, b"d" * 500]


@pytest.fixture
def uploaded(tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "MAX_ARCHIVE_BYTES", 100)
    monkeypatch.setattr(transfer, "MAX_ARCHIVED_BLOB_BYTES", 50)
    store, blobs = ArtifactStore(Settings(tmp_path / "store", Mirrors({}))), []
    for content in CONTENTS:
        (tmp_path / "file").write_bytes(content)
        blobs.append(store.add(tmp_path / "file"))
    return blobs, transfer.upload_blobs(blobs, store, lambda path, name: str(shutil.copyfile(path, tmp_path / name)))


def test_small_blobs_share_archives(uploaded, tmp_path):
    blobs, locations = uploaded
    assert [len(archive["blobs"]) for archive in locations["archives"]] == [2, 1]
    cache = Cache(str(tmp_path / "cache"))
    cache.receive(locations)
    assert [cache.path(blob).read_bytes() for blob in blobs] == CONTENTS
    assert not [*tmp_path.glob("blob-*"), *tmp_path.glob("archive-*")]


def test_corrupt_upload_is_rejected(uploaded, tmp_path):
    blobs, locations = uploaded
    (tmp_path / "blob-0").write_text("altered")
    cache = Cache(str(tmp_path / "cache"))
    with pytest.raises(StackError, match="corrupt after its transfer"):
        cache.receive(locations)
    assert not cache.path(blobs[-1]).exists()
