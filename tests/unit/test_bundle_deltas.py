"""Bundles that hold only what earlier ones lack."""

import json
import lzma
import os
import sys
from pathlib import Path

import pytest
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store import garbage_collection
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.bundle import controller, wheels
from lab import ROOT, run_command
from lab.bundles import LOCK, BundleController, alter_payload, list_bundled_packages, read_member
from lab.conda import create_wheel


@pytest.fixture
def outside(tmp_path):
    return BundleController(tmp_path / "outside")


@pytest.fixture
def inside(tmp_path):
    return BundleController(tmp_path / "inside")


@pytest.fixture
def chain(outside, tmp_path):
    """A base and two deltas, each in its own directory."""
    first, second, third = (tmp_path / name / f"{name}.tar" for name in ("jan", "feb", "mar"))
    outside.write(first, "a", "b")
    outside.write(second, "a", "b", "c", base=first)
    outside.write(third, "a", "c", "d", base=second)
    return first, second, third


def test_chain_holds_each_file_once(chain, inside):
    assert list(map(list_bundled_packages, chain)) == [["a", "b"], ["c"], ["d"]]
    assert [json.loads(read_member(bundle))["format"] for bundle in chain] == [1, 2, 2]
    assert [inside.load(bundle)["files"] for bundle in (*chain, chain[-1])] == [5, 3, 3, 0]
    assert (inside.list_packages(), inside.read_lock()) == (["a", "b", "c", "d"], ["a", "c", "d"])


def test_second_write_changes_nothing(chain, outside):
    result = outside.write(chain[2], "a", "c", "d", base=chain[1])
    assert (result["changed"], result["bases"]) == (False, ["jan.tar", "feb.tar"])
    assert "It is a delta" in result["summary"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_manifest_is_equivalent_to_its_bundle(chain, outside, tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "last month.json").write_text(read_member(chain[1]).decode(), encoding, newline="\r\n")
    assert outside.write(chain[2], "a", "c", "d", base="~/last month.json")["changed"] is False


@pytest.mark.parametrize(("loaded_count", "expected"), [(0, "jan.tar, then feb.tar,"), (1, "bundle feb.tar,")])
def test_missing_base_is_named_and_store_is_unchanged(chain, inside, loaded_count, expected):
    for bundle in chain[:loaded_count]:
        inside.load(bundle)
    before = inside.read_state()
    assert expected in inside.load(chain[2])["msg"]
    assert inside.read_state() == before


@pytest.mark.parametrize("check_mode", [False, True])
def test_bases_in_same_directory_are_loaded(chain, inside, check_mode):
    directory = chain[2].parent
    chain[0].rename(directory / "renamed.tar")
    chain[1].rename(directory / "feb.tar")
    (directory / "other.tar").write_text("no bundle")
    assert inside.load(chain[2], check_mode)["files"] == 7
    assert inside.list_packages() == ["a", "c", "d"]
    assert (inside.store.root / LOCK).exists() != check_mode


def test_corrupt_base_leaves_store_unchanged(chain, inside):
    alter_payload(base := chain[0].rename(chain[1].with_name("jan.tar")))
    assert f"The bundle {base} is corrupt" in inside.load(chain[1])["msg"]
    assert inside.read_state() == {}


def test_pruning_retains_inherited_blobs(chain, inside):
    for bundle in chain:
        inside.load(bundle)
    for path in inside.store.root.glob("refs/bundles/*"):
        if json.loads(path.read_text())["bundle"] != "mar.tar":
            path.unlink()
    for path in inside.store.root.glob("blobs/*"):
        os.utime(path, (0, 0))
    blobs = garbage_collection.list_blobs(inside.store)
    assert [blob["name"] for blob in blobs if garbage_collection.is_garbage(blob, 30)] == ["b"]


def test_inherited_lock_does_not_replace_newer_lock(chain, outside, inside, tmp_path):
    outside.write(empty := tmp_path / "apr.tar", "a", "c", "d", base=chain[2])
    assert json.loads(read_member(empty))["files"] == {}
    for bundle in chain:
        inside.load(bundle)
    (inside.store.root / LOCK).write_text('{"names": ["local"]}')
    assert "which is newer than the lock" in inside.load(empty)["warnings"][0]
    (inside.store.root / LOCK).unlink()
    assert "earlier bundle mar.tar," in inside.load(empty)["msg"]


def test_unrelated_base_gives_complete_bundle(chain, outside, tmp_path):
    assert outside.write(tmp_path / "other.tar", "z", base=chain[0])["bases"] == []
    assert json.loads(read_member(tmp_path / "other.tar"))["format"] == 1


def test_invalid_base(chain, outside, tmp_path):
    (tmp_path / "notes.txt").write_text("text")
    expected = {
        chain[1]: "it is also bundle_base",
        tmp_path: "expected a bundle or its manifest.json",
        tmp_path / "notes.txt": "as bundle_base: it has no manifest",
        tmp_path / "absent.tar": "Cannot find",
    }
    for base, message in expected.items():
        assert message in outside.write(chain[1], "a", base=base)["msg"]


def test_first_release_bundle_as_base(outside, inside, tmp_path):
    base = tmp_path / "old.tar"
    base.write_bytes(lzma.decompress((ROOT / "tests/fixtures/release_0_1_0/bundle.tar.xz").read_bytes()))
    blob = next(name for name in json.loads(read_member(base))["files"] if name.startswith("store/blobs/"))
    (tmp_path / "outside/old").write_bytes(read_member(base, blob))
    assert outside.write(tmp_path / "new.tar", "old", "new", base=base)["bases"] == ["old.tar"]
    assert list_bundled_packages(tmp_path / "new.tar") == ["new"]
    inside.load(tmp_path / "new.tar")
    assert (inside.store.root / blob.removeprefix("store/")).exists()


def test_controller_is_installed_from_base_and_delta(outside, tmp_path, monkeypatch):
    def download_wheels(_requirements, _version, directory, *_args):
        """The mock of pip installs nothing."""
        create_wheel(tmp_path, "pip", "1", files={"pip/__main__.py": ""}).parent.rename(directory)

    collection, version = tmp_path / "collection", f"3.{sys.version_info.minor}"
    (collection / "plugins").mkdir(parents=True)
    for name in ("requirements.txt", "plugins/same.py", "plugins/changed file.py", "plugins/removed.py"):
        (collection / name).write_text("")
    monkeypatch.setattr(controller, "COLLECTION", collection)
    monkeypatch.setattr(wheels, "download_wheels", download_wheels)
    base, delta = tmp_path / "base.tar", tmp_path / "delta.tar"
    options = {"controller": True, "pip_args": ["--python-version", version]}

    def list_controller_files():
        outside.write(delta, "a", base=base, **options)
        return sorted(Path(name).name for name in json.loads(read_member(delta))["files"])

    def install(bundle):
        script = f"tar xf {bundle} controller && sh controller/install.sh"
        run_command("sh", "-c", script, cwd=tmp_path, env={"PATH": os.defpath, "PYTHON": sys.executable})
        return {path.name: path.read_text() for path in tmp_path.glob("controller/venv/lib/**/stack/plugins/*")}

    outside.write(base, "a", **options)
    assert list_controller_files() == []
    (collection / "plugins/removed.py").unlink()
    (collection / "plugins/changed file.py").write_text("new")
    assert list_controller_files() == ["SHA256SUMS", "changed file.py"]
    assert len(install(base)) == 3
    assert install(delta) == {"same.py": "", "changed file.py": "new"}
    run_command("tar", "xf", base, "controller/ansible_collections", cwd=tmp_path)
    with pytest.raises(RuntimeError, match="extract controller from each bundle, oldest first"):
        run_command("sh", "controller/install.sh", cwd=tmp_path, env={"PATH": os.defpath, "PYTHON": sys.executable})
