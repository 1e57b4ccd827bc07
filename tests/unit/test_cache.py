"""A host's cache, and the modes and names of blobs in it and in the store."""

import os
import stat

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.cache import Cache
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._fetch.mirrors import Mirrors
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore
from lab.mounts import in_mount_namespace, mount


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "source").write_text("content")
    return tmp_path / "source"


@pytest.fixture
def store(tmp_path):
    return ArtifactStore(Settings(tmp_path / "store", Mirrors({})))


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(("mode", "expected"), [(0o600, 0o600), (0o640, 0o600), (0o400, 0o600), (0o777, 0o644)])
@pytest.mark.parametrize("as_url", [False, True])
def test_blob_mode_is_not_wider_than_its_source(store, source, mode, expected, as_url):
    source.chmod(mode)
    assert get_mode(store.path(store.fetch(source.as_uri() if as_url else str(source)))) == expected


@pytest.mark.parametrize("has_checksum", [False, True])
def test_blob_is_restricted_with_its_source(store, source, has_checksum):
    blob = store.fetch(str(source))
    source.chmod(0o600)
    assert get_mode(store.path(store.fetch(str(source), blob["sha256"] if has_checksum else None))) == 0o600


def test_generated_private_blob(store):
    with store.create_temp_directory() as temp_directory:
        (temp_directory / "source.tar").touch(0o600)
        assert get_mode(store.path(store.add(temp_directory / "source.tar"))) == 0o600


def test_cache_is_private(source, tmp_path):
    (tmp_path / "cache/blobs").mkdir(0o755, parents=True)
    cache = Cache(str(tmp_path / "cache"))
    path = cache.path(cache.add(source))
    assert (get_mode(tmp_path / "cache/blobs"), get_mode(path)) == (0o700, 0o600)


@pytest.mark.parametrize("directory", ["shared", "shared/cache", "shared/cache/blobs"])
def test_world_writable_cache_is_not_used(source, tmp_path, directory):
    (tmp_path / "shared/cache/blobs").mkdir(parents=True)
    (tmp_path / directory).chmod(0o777)
    cache = Cache(str(tmp_path / "shared/cache"))
    assert cache.path(cache.add(source)).is_relative_to(tmp_path / "home")


def test_cache_of_another_user_is_not_used(source, tmp_path, monkeypatch):
    (tmp_path / "cache").mkdir()
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert Cache(str(tmp_path / "cache")).root.is_relative_to(tmp_path / "home")


def test_cache_in_a_sticky_directory_is_used(source, tmp_path):
    (tmp_path / "tmp").mkdir()
    (tmp_path / "tmp").chmod(0o1777)
    cache = Cache(str(tmp_path / "tmp/cache"))
    assert cache.path(cache.add(source)).is_relative_to(tmp_path / "tmp/cache")


@pytest.mark.parametrize("value", ["../../outside", "/outside", "..", ""])
def test_blob_cannot_leave_its_root(store, tmp_path, value):
    cache = Cache(str(tmp_path / "cache"))
    with pytest.raises(StackError, match="Invalid file name"):
        cache.path({"sha256": "0" * 64, "name": value})
    for owner in (cache, store):
        with pytest.raises(StackError, match="Invalid sha256"):
            owner.path({"sha256": value, "name": "file"})


@pytest.mark.parametrize("root", ["~no-such-user/cache", "~/cache"])
def test_unusable_home_names_cache_variable(source, root, monkeypatch):
    monkeypatch.setenv("HOME", str(source))
    with pytest.raises(StackError, match="Set stack_cache_dir to"):
        Cache(root).add(source)


def test_encoded_slash_is_not_part_of_a_name(store, source):
    assert store.fetch(f"{source.parent.as_uri()}/..%2F{source.parent.name}%2Fsource")["name"] == "source"


@in_mount_namespace
def test_temp_cleanup_stops_at_a_mount(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/file").touch()
    with Cache(str(tmp_path / "cache")).create_temp_directory("capture") as temp_directory:
        mount(temp_directory / "data", tmp_path / "data")
    assert (tmp_path / "data/file").exists()
