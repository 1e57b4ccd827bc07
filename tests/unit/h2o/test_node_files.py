"""A node's configuration and inspection, in a temporary root directory and with systemd mocked."""

import getpass
import shutil
import sys
from pathlib import Path

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.cache import Cache
from ansible_collections.gpufleet.stack.plugins.module_utils._common.protocol import ModuleCall
from ansible_collections.gpufleet.stack.plugins.module_utils._h2o import layout, node, service
from ansible_collections.gpufleet.stack.plugins.module_utils._h2o.cloud import Status
from ansible_collections.gpufleet.stack.plugins.module_utils._uninstall import h2o as uninstall
from ansible_collections.gpufleet.stack.plugins.plugin_utils._catalog.catalog import Catalog
from ansible_collections.gpufleet.stack.plugins.plugin_utils._h2o.cluster import Cluster
from ansible_collections.gpufleet.stack.plugins.plugin_utils._h2o.configuration import Configuration
from ansible_collections.gpufleet.stack.plugins.plugin_utils._h2o.release import Release
from lab import ROOT
from lab.h2o_nodes import build_member


@pytest.fixture
def unit():
    """The mocked state of the service. With a MainPID of 1 it runs the configuration in the unit file."""
    return {"UnitFileState": "enabled", "MainPID": "0", "status": Status(1, "")}


@pytest.fixture
def configure(tmp_path, monkeypatch, unit):
    paths = {name: path for name, path in vars(layout).items() if isinstance(path, Path)}
    for module in [module for name, module in sys.modules.items() if name.startswith(layout.__package__)]:
        for name in paths.keys() & vars(module).keys():
            monkeypatch.setattr(module, name, tmp_path / paths[name].relative_to("/"))
    layout.DATA.mkdir(parents=True)
    for module in (node, service):
        monkeypatch.setattr(module, "get_unit_state", lambda name: unit)
        monkeypatch.setattr(module, "get_status", lambda endpoint: unit["status"])
    monkeypatch.setattr(node, "read_system_file", lambda path: layout.UNIT.read_text() if "/1/" in str(path) else "")
    monkeypatch.setattr(service, "systemctl", lambda *args: "")
    monkeypatch.setattr(service, "_LEGACY_COPY", tmp_path / "h2o3-order.json")

    def configure(check_mode=False, **settings):
        configuration = Configuration(Cluster({"a": build_member(**settings)}), "a", Release("3.46.0.12", Catalog()))
        owner = getpass.getuser()
        files = {f"{tmp_path}{path}": {**spec, "owner": owner} for path, spec in configuration.files.items()}
        params = {"node": configuration.record, "files": files, "user": owner}
        return service.configure_node(ModuleCall(params, None, check_mode))

    return configure


def read_files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize("has_manifest", [True, False], ids=["current", "release-0.1.0"])
def test_only_managed_files_are_deleted(tmp_path, configure, has_manifest):
    configure()
    if not has_manifest:
        (tmp_path / "etc/h2o3/manifest.json").unlink(missing_ok=True)
    (layout.SERVER / "certs").mkdir()
    unmanaged = [layout.SERVER / name for name in ("ldap.conf", "keystore-site.p12", "certs/ca.pem")]
    unmanaged += [layout.CLIENT / name for name in ("site.R", "bob.login")]
    for path in unmanaged:
        path.write_text("unmanaged")

    assert not configure()["changed"]
    assert configure(secure=False)["changed"]
    managed = [layout.SERVER / "flatfile", *(layout.CLIENT / name for name in ("node.json", "connect.R", "connect.py"))]
    assert {*read_files(layout.SERVER), *read_files(layout.CLIENT)} == {*managed, *unmanaged}
    assert not list(tmp_path.rglob("*.gpufleet-backup"))


@pytest.mark.parametrize("name", ["client/connect.R", "client/ana.login", "server/realm.properties"])
@pytest.mark.parametrize("has_manifest", [True, False], ids=["current", "release-0.1.0"])
def test_modified_file_is_backed_up(tmp_path, configure, name, has_manifest):
    configure()
    if not has_manifest:
        (tmp_path / "etc/h2o3/manifest.json").unlink(missing_ok=True)
    path = tmp_path / "etc/h2o3" / name
    original = path.read_text()
    path.unlink()
    path.write_text("edited by hand")
    before = read_files(tmp_path)

    predicted = configure(check_mode=True)
    assert read_files(tmp_path) == before
    result = configure()
    assert Path(f"{path}.gpufleet-backup").read_text() == "edited by hand"
    assert predicted["backups"] == result["backups"] == {str(path): f"{path}.gpufleet-backup"}
    assert "edited by hand" not in str([predicted, result])
    assert path.read_text() == original
    assert not configure()["changed"]


def test_client_scripts_of_release_0_1_0_are_replaced(tmp_path, configure, unit):
    configure()
    expected = read_files(layout.CLIENT)
    layout.MANIFEST.unlink()
    shutil.copytree(ROOT / "tests/fixtures/release_0_1_0/h2o_client", layout.CLIENT, dirs_exist_ok=True)
    unit["MainPID"] = "1"

    result = configure()
    assert result["changed"] and not result["restart"]
    assert read_files(layout.CLIENT) == expected


def test_symlink_target_is_not_modified(tmp_path, configure):
    target = tmp_path / "site-certificate.pem"
    target.write_text("unmanaged")
    layout.CLIENT.mkdir(parents=True)
    (layout.CLIENT / "certificate.pem").symlink_to(target)
    configure()
    assert (layout.CLIENT / "certificate.pem.gpufleet-backup").readlink() == target
    assert target.read_text() == "unmanaged"


def test_removed_user_loses_login_file(configure):
    configure(password="first-password")
    result = configure(password="second-password", users=[])
    assert [path.name for path in layout.CLIENT.glob("*.login*")] == ["root.login"]
    assert "-password" not in str(result)


def get_inspected_status(settings_digest="settings"):
    return node.inspect_node(ModuleCall(settings_digest, None, True))["status"]


def test_inspection_of_unchanged_node(configure, unit):
    assert get_inspected_status() is None
    assert configure()["restart"]
    unit["MainPID"] = "1"
    assert get_inspected_status().items() >= {"ip": "127.0.0.1", "heap_mb": 32000}.items()
    assert get_inspected_status("other settings") is None
    assert not configure()["restart"]


@pytest.mark.parametrize(
    "drift",
    [
        lambda unit: unit.update(MainPID="0"),
        lambda unit: unit.update(UnitFileState="disabled"),
        lambda unit: unit.update(status=Status(2, "it sees 2 of 1 nodes")),
        lambda unit: layout.CREDENTIALS.unlink(),
        lambda unit: (layout.CLIENT / "ana.login").chmod(0o644),
        lambda unit: (layout.CLIENT / "connect.R").write_text("edited"),
        lambda unit: layout.DATA.rmdir(),
    ],
    ids=["stopped", "disabled", "split", "deleted", "mode", "edited", "no-data"],
)
def test_inspection_detects_drift(configure, unit, drift):
    configure()
    unit["MainPID"] = "1"
    drift(unit)
    assert get_inspected_status() is None


def test_unresponsive_node_keeps_running(configure, unit):
    configure()
    unit.update(MainPID="1", status=Status(None, "timed out"))
    assert not configure()["restart"]


@pytest.mark.parametrize("has_manifest", [True, False], ids=["current", "release-0.1.0"])
def test_uninstall_preserves_unmanaged_files(tmp_path, monkeypatch, configure, unit, has_manifest):
    commands, jar = [], tmp_path / "opt/h2o3/3.46.0.12/h2o.jar"
    for name in ("CLIENT", "DATA", "MANIFEST", "SERVER", "UNIT"):
        monkeypatch.setattr(uninstall, name, getattr(layout, name))
    monkeypatch.setattr(
        uninstall, "get_unit_state", lambda name: unit | {"ActiveState": "active", "LoadState": "loaded"}
    )
    monkeypatch.setattr(uninstall, "systemctl", lambda *args: commands.append(args))
    jar.parent.mkdir(parents=True)
    jar.touch()
    assert not uninstall.has_service()
    configure(jar=str(jar))
    if not has_manifest:
        for path in (layout.MANIFEST, *layout.CLIENT.glob("connect.*")):  # release 0.1.0 had other scripts
            path.unlink()
    unmanaged = {layout.SERVER / "ldap.conf", layout.DATA / "model", jar.parents[1] / "notes"}
    for path in unmanaged:
        path.touch()
    before = read_files(tmp_path)

    predicted = uninstall.remove_service(ModuleCall(None, Cache(str(tmp_path / "cache")), True))
    assert (uninstall.has_service(), read_files(tmp_path), commands) == (True, before, [])
    assert uninstall.remove_service(ModuleCall(None, Cache(str(tmp_path / "cache")), False)) == predicted
    assert (uninstall.has_service(), read_files(tmp_path).keys()) == (False, unmanaged)
    assert commands == [("disable", "--now", "h2o3"), ("daemon-reload",)]
