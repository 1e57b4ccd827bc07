"""Writing and loading bundles."""

import fcntl
import hashlib
import io
import json
import os
import stat
import sys
import tarfile

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._fetch.mirrors import Mirrors
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store import garbage_collection
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.bundle import controller
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.bundle.loader import load_bundle
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.bundle.writer import BundleWriter
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore
from lab import run_command
from lab.conda import create_wheel
from lab.tools import get_tool_prefix

LOCK = "locks/base-0123456789abcdef-linux-64.json"


class Controller:
    def __init__(self, directory):
        self.store, self.newer_locks = ArtifactStore(Settings(directory, Mirrors({}))), []

    def write(self, bundle):
        """Return whether `bundle` changed."""
        names = [str(path.relative_to(self.store.root)) for path in self.store.used]
        return BundleWriter(self.store, names, {}, []).update(bundle, check_mode=False)[0]

    def load(self, bundle):
        self.newer_locks += load_bundle(bundle, self.store).newer_locks

    def write_lock(self, version, modified):
        path = self.store.root / LOCK
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(create_lock(version))
        os.utime(path, (modified, modified))
        self.store.used.add(path)

    def get_locked_version(self):
        return json.loads((self.store.root / LOCK).read_text())["conda"][0]["version"]


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "package").write_bytes(b"payload" * 1000)
    outside = Controller(tmp_path / "outside")
    outside.store.fetch((tmp_path / "package").as_uri())
    return outside


@pytest.fixture
def inside(tmp_path):
    return Controller(tmp_path / "inside")


@pytest.fixture
def bundle(tmp_path):
    return tmp_path / "fleet.tar"


def create_lock(version):
    return json.dumps({"format": 1, "conda": [{"name": "app", "version": version}], "pip": []}).encode()


def write_tar(path, manifest, members=None):
    with tarfile.open(path, "w") as archive:
        for name, content in {"manifest.json": json.dumps(manifest).encode(), **(members or {})}.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def write_first_release_bundle(path, members):
    files = {
        name: {"sha256": hashlib.sha256(content).hexdigest(), "size": len(content), "name": "file"}
        for name, content in members.items()
    }
    write_tar(path, {"format": 1, "hosts": [], "files": files}, members)


@pytest.mark.parametrize(
    "corrupt",
    [lambda data: b"", lambda data: data[:4000], lambda data: data.replace(b"payload", b"PAYLOAD", 1)],
    ids=["empty", "truncated", "altered"],
)
def test_corrupt_bundle_is_rejected_and_replaced(outside, inside, bundle, corrupt):
    outside.write(bundle)
    expected = bundle.read_bytes()
    bundle.write_bytes(corrupt(bundle.read_bytes()))
    with pytest.raises(StackError, match="Copy the bundle again"):
        inside.load(bundle)
    assert not list(inside.store.root.glob("blobs/*"))
    assert [outside.write(bundle), outside.write(bundle), bundle.read_bytes()] == [True, False, expected]


def test_corrupt_blob_is_not_bundled(outside, bundle):
    next(outside.store.root.glob("blobs/*")).write_text("altered")
    with pytest.raises(StackError, match="Cannot bundle package: the store's copy is corrupt"):
        outside.write(bundle)
    assert not bundle.exists()


def test_other_file_is_not_overwritten(outside, bundle):
    bundle.write_text("thesis")
    with pytest.raises(StackError, match="Move or delete that file"):
        outside.write(bundle)
    assert bundle.read_text() == "thesis"


@pytest.mark.parametrize("fields", [{}, {"files": []}, {"files": {"controller/a": {"size": 1}}}])
def test_invalid_manifest(inside, bundle, fields):
    write_tar(bundle, {"format": 1, **fields})
    for operation in (inside.load, inside.write):
        with pytest.raises(StackError, match=r"its manifest\.json has"):
            operation(bundle)


@pytest.mark.parametrize(
    "name", ["store/../a", "store/locks/../../a.json", "/a", "controller/../a", f"store/blobs/{'0' * 64}"]
)
def test_invalid_member_name(inside, bundle, name):
    write_first_release_bundle(bundle, {name: b"content"})
    with pytest.raises(StackError, match="invalid entry"):
        inside.load(bundle)


def test_partial_bundle_is_removed(outside, bundle):
    outside.write(bundle)
    killed, running, foreign = (bundle.with_name(f".partial-{name}") for name in ("killed00", "running0", "foreign0"))
    for path in (killed, running):
        path.write_bytes(bundle.read_bytes()[:2000])
    foreign.write_text("not a bundle")
    with running.open("a") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        outside.write(bundle)
    assert set(bundle.parent.glob(".partial-*")) == {running, foreign}


def test_newest_lock_wins(outside, inside, tmp_path):
    for modified, version in enumerate(["1", "3", "2"], 1):
        outside.write_lock(version, modified)
        outside.write(tmp_path / f"{version}.tar")
    versions = []
    for version in ["1", "3", "1", "2", "3"]:
        inside.load(tmp_path / f"{version}.tar")
        versions.append(inside.get_locked_version())
    assert versions == ["1", "3", "3", "2", "2"]
    assert len(inside.newer_locks) == 2


@pytest.mark.parametrize(("bundled", "expected"), [("1.9", "1.10"), ("1.10rc1", "1.10"), ("1.11", "1.11")])
def test_first_release_bundle_does_not_downgrade(inside, bundle, bundled, expected):
    inside.write_lock("1.10", modified=1)
    write_first_release_bundle(bundle, {f"store/{LOCK}": create_lock(bundled)})
    inside.load(bundle)
    assert inside.get_locked_version() == expected


def test_newer_reference_is_preserved(outside, inside, bundle):
    outside.store.put_value("commits", "main", {"commit": "old"})
    os.utime(next(outside.store.root.glob("refs/commits/*")), (1, 1))
    outside.write(bundle)
    inside.store.put_value("commits", "main", {"commit": "new"})
    inside.load(bundle)
    assert inside.store.get_value("commits", "main") == {"commit": "new"}


def test_bundled_blobs_are_not_pruned(outside, inside, bundle):
    outside.write(bundle)
    inside.load(bundle)
    os.utime(next(inside.store.root.glob("blobs/*")), (0, 0))
    assert [garbage_collection.is_garbage(blob, 30) for blob in garbage_collection.list_blobs(inside.store)] == [False]


def test_private_blob_stays_private(outside, inside, bundle, tmp_path):
    (tmp_path / "key").touch(0o600)
    blob = outside.store.fetch(str(tmp_path / "key"))
    outside.write(bundle)
    inside.load(bundle)
    with tarfile.open(bundle) as archive:
        assert archive.getmember(f"store/blobs/{blob['sha256']}").mode == 0o600
    assert [stat.S_IMODE(path.stat().st_mode) for path in (bundle, inside.store.path(blob))] == [0o600, 0o600]
    assert sorted(stat.S_IMODE(path.stat().st_mode) for path in inside.store.root.glob("blobs/*")) == [0o600, 0o644]


def install_controller(members, directory, python):
    """Extract the bundle's controller directory, run its install.sh, and return the new environment's Python."""
    for name, path in members.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(path.read_bytes())
    run_command(
        "sh",
        directory / "controller/install.sh",
        env={"PATH": os.defpath, "PYTHON": python, "PIP_CONFIG_FILE": os.devnull},
    )
    return directory / "controller/venv/bin/python"


def test_wheels_for_every_supported_python(inside, tmp_path, monkeypatch):
    index = tmp_path / "index"
    create_wheel(index, "pip", "1")
    create_wheel(index, "backport", "1")
    create_wheel(index, "library", "1", ['indirect; python_version == "3.13"', 'unused; extra == "test"'])
    create_wheel(index, "indirect", "1")
    for minor in range(12, 16):
        create_wheel(index, "native", "1", tag=f"cp3{minor}-cp3{minor}-linux_{os.uname().machine}")
    (tmp_path / "requirements.txt").write_text('pip\nlibrary\nnative\nbackport; python_version < "3.13"\n')
    monkeypatch.setattr(controller, "COLLECTION", tmp_path)
    pip_args = ["--isolated", "--no-index", *(f"--find-links={path}" for path in index.iterdir())]
    names = [
        name.split("/")[2] for name in controller.list_controller_members(inside.store, pip_args) if "/wheels/" in name
    ]
    assert sorted(name.partition("-")[0] for name in names) == [
        "backport",
        "indirect",
        "library",
        *["native"] * 4,
        "pip",
    ]


@pytest.mark.slow
def test_install_script_on_every_supported_python(inside, tmp_path):
    members = controller.list_controller_members(inside.store, [])
    for version in ("3.12", "3.13", "3.14", "3.15"):
        is_running = sys.version.startswith(version)
        python = sys.executable if is_running else get_tool_prefix(f"python {version}.*") / "bin/python"
        installed = install_controller(members, tmp_path / version, python)
        run_command(
            installed, "-c", "import ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.solver", cwd="/"
        )
    with pytest.raises(RuntimeError, match=r"not 3\.9\. Set PYTHON"):
        install_controller(members, tmp_path / "3.9", get_tool_prefix("python 3.9.*") / "bin/python")
