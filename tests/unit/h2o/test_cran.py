import shutil
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.module_utils._r.description import Requirement
from ansible_collections.gpufleet.stack.plugins.module_utils._r.inventory import InstalledPackage, Inventory
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._fetch.mirrors import Mirrors
from ansible_collections.gpufleet.stack.plugins.plugin_utils._r.cran import Cran, parse_pins
from ansible_collections.gpufleet.stack.plugins.plugin_utils._r.preview import preview_packages
from ansible_collections.gpufleet.stack.plugins.plugin_utils._r.resolver import BARE_R, Resolver
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore
from lab.cran import CranMirror, build_r_package
from lab.fleet_lock import create_fleet_lock
from lab.server import Server


@pytest.fixture
def mirror(tmp_path):
    mirror = CranMirror(tmp_path / "cran")
    mirror.add("bits", "1.0-7")
    mirror.add("bits", "1.0-10")
    mirror.add("headers", "2.0")
    mirror.add("curly", "1.9", Imports="bits")
    mirror.add("curly", "2.0", Depends="R (>= 4.1.0), methods", Imports="bits (>=\n    1.0-8),", LinkingTo="headers")
    return mirror


@pytest.fixture
def resolve(tmp_path, mirror):
    """Return the tarballs to install. Each keyword is an installed package: its version, or a dict of its fields."""

    def resolve(*specs, R="4.2.2", url=mirror.url, lock=(), **installed):
        store, entries = ArtifactStore(Settings(tmp_path / "store", Mirrors({"cran": url}))), []
        fleet_lock = create_fleet_lock(store, entries, **dict(lock))
        packages = dict(BARE_R.packages)
        for name, fields in installed.items():
            fields = fields if isinstance(fields, dict) else {"version": fields}
            packages[name] = InstalledPackage(name, **{"depends": "", "linking_to": "", "library": "/lib", **fields})
        resolver = Resolver(Cran(store), parse_pins(specs), Inventory(R, packages, "/lib"), fleet_lock)
        tarballs = [package.file["name"].removesuffix(".tar.gz") for package in resolver.resolve()]
        fleet_lock.promote(entries)
        resolve.warnings = resolver.warnings
        return tarballs

    return resolve


def test_dependencies_come_first(resolve):
    assert resolve("curly") == ["bits_1.0-10", "headers_2.0", "curly_2.0"]


def test_pins_use_archive(resolve):
    assert resolve("curly==1.9", "bits = 1.0-7", curly="2.0") == ["bits_1.0-7", "curly_1.9"]


def test_only_outdated_dependency_upgrades(resolve):
    assert resolve("curly", bits="1.0-7", headers="1.0") == ["bits_1.0-10", "curly_2.0"]
    assert resolve("curly", "bits=1.0.7", curly="1.9", bits="1.0-7") == []


def test_later_host_reuses_choices(resolve, mirror):
    first = resolve("curly")
    shutil.rmtree(mirror.contrib)
    assert resolve("curly") == first


def test_requirement_replaces_stored_choice(resolve, mirror):
    resolve("bits")
    mirror.add("bits", "1.1")
    mirror.add("modern", "1.0", Imports="bits (>= 1.1)")
    assert resolve("bits") == ["bits_1.0-10"]
    assert resolve("modern") == ["bits_1.1", "modern_1.0"]


@pytest.mark.parametrize(
    ("specs", "installed", "message"),
    [
        (["curly"], {"R": "3.6.3"}, "curly 2.0 requires R >= 4.1.0, not 3.6.3"),
        (["bits=1.0-7", "curly"], {}, "requires bits >= 1.0-8, not 1.0-7"),
        (["Curly"], {}, r"its name \(curly\?\)"),
        (["curly=0.1"], {}, "Archive/curly/curly_0.1.tar.gz"),
        (["bits=1.0-7", "bits=1.0-10"], {}, "both bits=1.0-7 and bits=1.0-10"),
        (["bits=1.0-10"], {"bits": "1.0-7", "old": {"version": "1", "depends": "bits (< 1.0-8)"}}, "old 1 requires"),
        (["headers=2.0"], {"headers": "1.0", "own": {"version": "0.1", "linking_to": "headers"}}, "own 0.1 in /lib"),
        (["curly>=2"], {}, "expected an R package"),
        (["--args"], {}, "expected an R package"),
    ],
)
def test_invalid_requests(resolve, specs, installed, message):
    with pytest.raises(StackError, match=message):
        resolve(*specs, **installed)


def test_checksum_mismatch_is_rejected(resolve, mirror):
    (mirror.contrib / "headers_2.0.tar.gz").write_text("altered")
    with pytest.raises(StackError, match="its md5 is"):
        resolve("headers")


def test_trailing_zeros_compare_equal(resolve, mirror):
    mirror.add("exact", "1.0", Imports="headers (>= 2.0.0)")
    assert resolve("exact") == ["headers_2.0", "exact_1.0"]


def test_requirement_found_late_upgrades_dependency(resolve, mirror):
    resolve("bits")
    mirror.add("bits", "1.1", Imports="headers")
    mirror.add("modern", "1.0", Imports="bits (>= 1.1)")
    assert resolve("bits", "modern") == ["headers_2.0", "bits_1.1", "modern_1.0"]


def test_older_r_gets_its_own_choice(resolve, mirror):
    mirror.add("curly", "1.9", path="Older")
    assert resolve("curly")[-1] == "curly_2.0"
    assert resolve("curly", R="3.6.3") == ["curly_1.9"]
    assert resolve("curly")[-1] == "curly_2.0"


def test_run_freezes_first_choice(tmp_path, resolve, mirror):
    store = ArtifactStore(Settings(tmp_path / "store", Mirrors({"cran": mirror.url})))
    fleet_lock = create_fleet_lock(store)
    assert Cran(store).choose_package(Requirement("bits"), "4.2.2", fleet_lock).version == "1.0-10"
    mirror.add("bits", "1.1")
    assert resolve("bits") == ["bits_1.1"]  # another run, since no host has verified the first choice
    assert Cran(store).choose_package(Requirement("bits"), "4.2.2", fleet_lock).version == "1.0-10"


def test_lock_file_carries_choices(tmp_path, resolve, mirror):
    lock = {"file": tmp_path / "fleet.lock"}
    resolve("bits")
    assert resolve("bits", bits="1.0-10", lock=lock | {"update": True}) == []
    shutil.rmtree(tmp_path / "store")
    mirror.add("bits", "1.1")
    assert resolve("bits", lock=lock) == ["bits_1.0-10"]
    with pytest.raises(StackError, match=r"does not cover this request: it has no cran\['headers'\]"):
        resolve("headers", lock=lock)


def test_cycle_is_rejected(resolve, mirror):
    mirror.add("first", "1.0", Imports="second")
    mirror.add("second", "1.0", Imports="first")
    with pytest.raises(StackError, match="cyclic dependency"):
        resolve("first")


def test_consumer_without_manifest(resolve):
    headers = {"version": "2.0", "build_time": "2026-02-01 00:00:00"}
    curly = {"version": "2.0", "linking_to": "headers", "build_time": "2026-01-01 00:00:00"}
    assert resolve("curly", curly=curly, headers=headers, bits="1.0-10") == ["curly_2.0"]
    assert resolve("curly", curly=curly | {"build_time": headers["build_time"]}, headers=headers) == []
    assert resolve("curly", curly=curly | {"version": "2.0.9000"}, headers=headers) == []
    assert "source is unavailable" in resolve.warnings[0]


def test_consumer_in_other_library_is_named(resolve):
    curly = {"version": "2.0", "linking_to": "headers", "library": "/usr/lib"}
    assert resolve("headers=2.0", curly=curly, headers="1.0") == ["headers_2.0"]
    assert "curly 2.0 in /usr/lib must be rebuilt" in resolve.warnings[0]


@pytest.mark.parametrize(
    "content", ["<html>Sign in</html>", build_r_package("bits", "0.1")], ids=["html", "other-version"]
)
def test_invalid_tarball_is_not_stored(tmp_path, resolve, mirror, content):
    path = mirror.contrib / "Archive/bits/bits_1.0-7.tar.gz"
    original = path.read_bytes()
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(StackError, match="not the R package bits"):
        resolve("bits=1.0-7")
    assert not list(tmp_path.glob("store/blobs/*"))
    path.write_bytes(original)
    assert resolve("bits=1.0-7") == ["bits_1.0-7"]


def test_mirror_credentials_do_not_leak(tmp_path, resolve):
    with Server(tmp_path / "cran") as server:
        url = server.url.replace("://", "://me:mirror-password@")
        resolve("curly", "bits=1.0-10", url=url)
        for spec in ("absent", "bits=0.1"):
            with pytest.raises(StackError) as error:
                resolve(spec, url=url)
            assert "mirror-password" not in str(error.value)
    assert not any(b"mirror-password" in path.read_bytes() for path in tmp_path.glob("store/refs/*/*"))


def test_preview_accepts_package_missing_from_lock_file(tmp_path, resolve, mirror):
    """A lock file omits the packages that the hosts had already, and site.yml does not fail on those."""
    lock_path = tmp_path / "fleet.lock"
    resolve("bits", lock={"file": lock_path, "update": True})
    mirror.add("bits", "1.1")
    store = ArtifactStore(Settings(tmp_path / "other-store", Mirrors({"cran": mirror.url})))
    task_vars = {"stack_plan": {"envs": [], "r": {"os_packages": []}}}
    context = SimpleNamespace(store=store, fleet_lock=create_fleet_lock(store, file=lock_path), task_vars=task_vars)
    assert preview_packages(context, parse_pins(["bits", "headers"])).notes == [
        "install the R package bits 1.0-10 if it is missing",
        "the R package headers is not in stack_lock_file, so the host must have it already",
    ]
