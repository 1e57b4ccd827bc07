"""Transactions, crash recovery, and locating an environment on a host."""

import json
import os
import shutil
import subprocess
import sys
import threading

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common import files
from ansible_collections.gpufleet.stack.plugins.module_utils._common.cache import Cache
from ansible_collections.gpufleet.stack.plugins.module_utils._common.protocol import ModuleCall
from ansible_collections.gpufleet.stack.plugins.module_utils._environment import (
    base_config,
    inspection,
    locate,
    snapshot,
)
from ansible_collections.gpufleet.stack.plugins.module_utils._environment.prefix import Prefix
from ansible_collections.gpufleet.stack.plugins.module_utils._environment.transaction import Transaction


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


def fail_first_install(prefix, extra_files):
    transaction = Transaction(prefix)
    with pytest.raises(RuntimeError), transaction.acquire_lock(), transaction.atomic("lib/site-packages"):
        for name in ("conda-meta/history", *extra_files):
            files.write_text(prefix.path / name, "text")
        raise RuntimeError


def test_failed_install_removes_prefix(tmp_path):
    fail_first_install(Prefix(tmp_path / "env"), extra_files=[])
    assert not (tmp_path / "env").exists()


def test_link_script_output_allows_retry(tmp_path):
    prefix = Prefix(tmp_path / "env")
    fail_first_install(prefix, extra_files=["lib/loaders.cache"])
    inspection.validate_prefix(prefix)
    assert (prefix.path / "lib/loaders.cache").exists()


def test_journal_format_1(tmp_path):
    work = tmp_path / ".gpufleet-work"
    files.write_text(work / "snapshot/conda-meta/history", "")
    files.write_text(work / "snapshot/share/deep/lost", "old")
    files.write_document(work / "journal.json", 1, {"site_packages": ""})
    assert inspection.recover_transaction(Prefix(tmp_path), check_mode=False) is not None
    assert (tmp_path / "share/deep/lost").read_text() == "old"


def test_partial_recovery_preserves_pip_install(tmp_path):
    site, work = tmp_path / "lib/python3.12/site-packages", tmp_path / ".gpufleet-work"

    def install_six(version):
        files.write_text(site / f"six-{version}.dist-info/RECORD", "six.py")
        files.write_text(site / "six.py", version)

    files.write_text(tmp_path / "conda-meta/python-3.12.0-0.json", "{}")
    install_six("1")
    scope = snapshot.list_affected_directories(tmp_path, ["lib/python3.12/site-packages/app/__init__.py"])
    work.mkdir()
    snapshot.create_snapshot(tmp_path, work / "snapshot", scope)
    files.write_document(work / "journal.json", 2, {"site_packages": "", "folders": scope})
    shutil.rmtree(site / "six-1.dist-info")
    install_six("2")
    assert inspection.recover_transaction(Prefix(tmp_path), check_mode=False) is not None
    assert (sorted(os.listdir(site)), (site / "six.py").read_text()) == (["six-2.dist-info", "six.py"], "2")


def test_partial_recovery_preserves_conda_install(tmp_path):
    prefix, work = Prefix(tmp_path), tmp_path / ".gpufleet-work"

    def install(name, version):
        for old in [*prefix.meta.glob(f"{name}-*"), *tmp_path.glob(f"bin/{name}")]:
            old.unlink()
        files.write_text(prefix.meta / f"{name}-{version}-0.json", json.dumps({"files": [f"bin/{name}"]}))
        files.write_text(tmp_path / "bin" / name, version)

    install("managed", "1")
    install("manual", "1")
    scope = snapshot.list_affected_directories(tmp_path, ["bin/managed"])
    work.mkdir()
    snapshot.create_snapshot(tmp_path, work / "snapshot", scope)
    files.write_document(work / "journal.json", 2, {"site_packages": "", "folders": scope})
    Transaction(prefix).add_to_journal(["conda-meta/managed-1-0.json", "conda-meta/managed-2-0.json"])
    install("managed", "2")
    install("manual", "2")
    assert inspection.recover_transaction(prefix, check_mode=False) is not None
    assert prefix.list_versions() == {"managed": "1", "manual": "2"}
    assert {path.name: path.read_text() for path in tmp_path.glob("bin/*")} == prefix.list_versions()


def test_symlinked_directory_widens_scope(tmp_path):
    (tmp_path / "lib64").symlink_to("lib")
    assert snapshot.list_affected_directories(tmp_path, ["lib64/a/file"]) is None
    assert {"lib", "lib/a", "lib/a/__pycache__"} < set(snapshot.list_affected_directories(tmp_path, ["lib/a/file"]))


def test_verified_snapshot_is_complete(tmp_path):
    prefix = Prefix(tmp_path)
    files.write_text(tmp_path / "share/deep/data", "old")
    prefix.write_state_id("good")
    transaction = Transaction(prefix)
    with transaction.acquire_lock(), transaction.atomic("", ["conda-meta"]):
        pass
    assert (transaction.get_snapshot("good").path / "share/deep/data").read_text() == "old"


def test_name_uses_managed_condarc(tmp_path):
    for directory in ("conda-meta", "condabin", "condarc.d"):
        (tmp_path / "conda" / directory).mkdir(parents=True)
    (tmp_path / "conda/condarc.d/gpufleet.yml").write_text(f"envs_dirs:\n- {tmp_path}/envs\n")
    assert locate.find_named_environment("pytorch", [tmp_path / "conda/bin/conda"], None) == tmp_path / "envs/pytorch"


def test_name_under_anaconda_5(tmp_path):
    root = tmp_path / "anaconda2"
    for name in ("bin/conda", "conda-meta/history", "envs/old/conda-meta/history"):
        files.write_text(root / name, "")
    assert locate.find_named_environment("old", [root / "bin/conda"], None) == root / "envs/old"
    assert locate.find_named_environment("base", [root / "bin/conda"], None) == root


@pytest.mark.parametrize(
    "listed",
    [
        "['conda-forge::numpy', \"python[version='>=3,<4']\"]",
        '["python[version=">=3,<4",build="*_cpython"]", "numpy"]',
        "[u'python=2.7', u'numpy']",
        "python 3.6*,numpy",
    ],
)
def test_history_spec_formats(tmp_path, listed):
    files.write_text(tmp_path / "conda-meta/history", f"# update specs: {listed}\n")
    assert Prefix(tmp_path).list_requested_names() == ["numpy", "python"]


@pytest.mark.parametrize("content", [b"# caf\xe9\n", b"# >>> gpufleet.stack conda >>>\nalias ll='ls -l'\n"])
def test_bashrc_bytes_are_preserved(tmp_path, content):
    (tmp_path / ".bashrc").write_bytes(content)
    config = {
        "prefix": "~/c",
        "private_condarc": None,
        "condarc": "",
        "micromamba": False,
        "activate": "",
        "shell_init": "user",
    }
    assert [base_config.configure_base(ModuleCall(config, None, False))["changed"] for _run in range(2)] == [
        True,
        False,
    ]
    assert (tmp_path / ".bashrc").read_bytes().startswith(content)


def test_lock_survives_nfs_rename(tmp_path, monkeypatch):
    path, flock, waiting, acquired = tmp_path / "lock", files.fcntl.flock, threading.Event(), []

    def acquire_lock():
        with files.lock_file(path) as descriptor:
            acquired.append(path.exists() and os.path.samestat(path.stat(), os.fstat(descriptor)))

    waiter = threading.Thread(target=acquire_lock)
    with files.lock_file(path):
        monkeypatch.setattr(files.fcntl, "flock", lambda *arguments: (waiting.set(), flock(*arguments)))
        waiter.start()
        waiting.wait()
        path.rename(tmp_path / ".nfs0001")
    waiter.join()
    assert acquired == [True]


def test_unlink_under_ascii_locale(tmp_path):
    files.write_text(tmp_path / "share/caf\xe9", "")
    files.write_text(tmp_path / "conda-meta/app-1-0.json", json.dumps({"files": ["share/caf\xe9"]}))
    script = f"""
from pathlib import Path
from {base_config.__package__} import unlinking, prefix, snapshot
from {base_config.__package__}.transaction import Transaction
transaction = Transaction(prefix.Prefix(Path.cwd()))
path = snapshot.get_installed_path("share/caf\\xe9s/file", "")
scope = snapshot.list_affected_directories(Path.cwd(), [path])
assert "share/caf\\udcc3\\udca9s" in scope
with transaction.acquire_lock(), transaction.atomic("", scope):
    unlinking.unlink_packages(transaction, ["app-1-0"], {{}})
"""
    root = base_config.__file__.partition("ansible_collections")[0]
    subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONPATH": root},
        check=True,
    )
    assert not (tmp_path / "share").exists()


def test_cache_replaces_only_corrupt_blob(tmp_path):
    cache = Cache("~/cache")

    def add_blob():
        files.write_text(tmp_path / "micromamba", "executable")
        return cache.path(cache.add(tmp_path / "micromamba"))

    path = add_blob()
    with path.open() as running:
        assert os.path.samestat(add_blob().stat(), os.fstat(running.fileno()))
    path.write_text("")
    assert add_blob().read_text() == "executable"
