from unittest import mock

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.changes import Changes
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.module_utils._os_packages import install
from ansible_collections.gpufleet.stack.plugins.module_utils._os_packages.sources import AptSources, RpmSources, Source
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._catalog.catalog import Catalog
from ansible_collections.gpufleet.stack.plugins.plugin_utils._nvidia.repositories import Repositories
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore
from lab.facts import create_facts
from lab.os_repos import Key

URL = "https://nvidia.example/repos/os/x"
SOURCE = Source(name="cuda", url=URL, fingerprint="F" * 40, replaces=[URL], signed_index=False)


def add_source(root, sources, name, text):
    """Add SOURCE beside the file `name` with `text`, and return that file's uncommented lines."""
    (root / name).parent.mkdir(parents=True)
    (root / name).write_text(text)
    sources(root).add_entry(SOURCE, Changes(False))
    second_run = Changes(False)
    sources(root).add_entry(SOURCE, second_run)
    assert not second_run
    return [line for line in (root / name).read_text().splitlines() if not line.startswith("#")]


def test_conflicting_lines_are_disabled(tmp_path):
    unrelated = [f"deb {URL}2 /", f"deb https://os.example/ stable main # not {URL}"]
    conflicting = [f"deb {URL} /", " deb [arch=amd64 signed-by=/old] http://me:pw@nvidia.example/repos/os/x/ ./"]
    assert add_source(tmp_path, AptSources, "etc/apt/sources.list", "\n".join(conflicting + unrelated)) == unrelated


def test_deb822_stanza_is_disabled(tmp_path):
    text = f"Types: deb\nURIs: {URL}\nSuites: /\nEnabled: yes\n\nTypes: deb\nURIs: https://os.example\n"
    assert add_source(tmp_path, AptSources, "etc/apt/sources.list.d/a.sources", text) == [
        *("Types: deb", "Enabled: no", f"URIs: {URL}", "Suites: /"),
        *("", "Types: deb", "URIs: https://os.example"),
    ]


def test_repo_section_is_disabled(tmp_path):
    text = f"[os]\nenabled=1\nbaseurl=https://os.example\n[cuda]\nbaseurl = {URL}\nenabled = 1\n[more]\nenabled=1"
    assert add_source(tmp_path, RpmSources, "etc/yum.repos.d/a.repo", text) == [
        *("[os]", "enabled=1", "baseurl=https://os.example"),
        *("[cuda]", "enabled=0", f"baseurl = {URL}", "[more]", "enabled=1"),
    ]


def test_mirror_credentials_stay_private(tmp_path):
    changes, source = Changes(False), SOURCE | {"url": "https://me:hunter2@mirror.example"}
    AptSources(tmp_path).add_entry(source, changes)
    assert "hunter2" not in str(changes.result())
    assert AptSources(tmp_path).get_entry_path(source).stat().st_mode & 0o777 == 0o600


def create_repositories(tmp_path, extensions=None, mirrors=None, **facts):
    store = ArtifactStore(Settings.read({"stack_store": str(tmp_path / "store"), "stack_mirrors": mirrors}.get))
    return Repositories(create_facts(**facts), Catalog(extensions), store)


@pytest.mark.parametrize(
    ("os_name", "machine", "name", "path", "key"),
    [
        ("ubuntu1604", "ppc64le", "cuda", "ubuntu1604/ppc64el", "7FA2AF80"),
        ("ubuntu1804", "ppc64le", "cuda", "ubuntu1804/ppc64el", "3BF863CC"),
        ("ubuntu2404", "aarch64", "cuda", "ubuntu2404/sbsa", "3BF863CC"),
        ("debian13", "x86_64", "cuda", "debian13/x86_64", "8793F200"),
        ("rhel7", "ppc64le", "cuda", "rhel7/ppc64le", "D42D0685"),
        ("rhel7", "ppc64le", "machine-learning", "machine-learning/repos/rhel7/ppc64le", "7FA2AF80"),
        ("rhel8", "ppc64le", "container", "stable/centos8/ppc64le", "F796ECB0"),
        ("debian12", "x86_64", "container", "stable/deb/amd64", "F796ECB0"),
    ],
)
def test_url_and_key(tmp_path, os_name, machine, name, path, key):
    source = create_repositories(tmp_path, os=os_name, machine=machine).build_source(name)
    assert source["url"].endswith(path)
    assert source["fingerprint"].endswith(key)


def test_mirror_with_newline_is_rejected(tmp_path):
    with pytest.raises(StackError, match="Percent-encode"):
        create_repositories(
            tmp_path, mirrors={"cuda": "https://mirror.example /\ndeb https://other.example"}
        ).build_source("cuda")


def test_key_fingerprint_is_verified(tmp_path):
    served = tmp_path / "mirror/debian12/x86_64/3bf863cc.pub"
    served.parent.mkdir(parents=True)
    with Key() as expected_key, Key() as other_key:
        (tmp_path / "other_key").write_text(other_key.armored)
        expected_key.gpg("--import", tmp_path / "other_key")
        both = expected_key.gpg("--export", "--armor")
    extensions = {"nvidia_repos": {"keys": {"deb": {"fingerprint": expected_key.fingerprint.lower()}}}}
    cuda = create_repositories(tmp_path, extensions, {"cuda": (tmp_path / "mirror").as_uri()}, os="debian12")
    for text in (
        other_key.armored,
        both,
        expected_key.armored + other_key.armored,
        expected_key.armored[:-300],
        "<html>",
    ):
        served.write_text(text)
        with pytest.raises(StackError, match="Cannot trust the key"):
            cuda.fetch_key("cuda")
    served.write_text(expected_key.armored)
    assert cuda.fetch_key("cuda") == expected_key.armored


@pytest.mark.parametrize("sources_type", [AptSources, RpmSources])
def test_edited_entry_is_backed_up(tmp_path, sources_type):
    sources = sources_type(tmp_path)
    entry = sources.get_entry_path(SOURCE)
    for mirror in ("https://first.example", "https://second.example"):
        sources.add_entry(SOURCE | {"url": mirror}, Changes(False))
    assert list(entry.parent.glob("*backup*")) == []

    edited = entry.read_text().replace("https://", "https://me:hunter2@")
    entry.write_text(edited)
    predicted, applied = Changes(True), Changes(False)
    for changes in (predicted, applied):
        sources.add_entry(SOURCE, changes)

    [backup] = entry.parent.glob("*backup*")
    assert (backup.read_text(), backup.stat().st_mode & 0o777) == (edited, 0o600)
    assert URL in entry.read_text()
    assert predicted.result() == applied.result()
    assert str(backup) in str(applied.result()["diff"]) and "hunter2" not in str(applied.result())


@pytest.mark.parametrize("url", ["https://me:hunter2@mirror.example", "https://mirror.example/?token=hunter2"])
def test_entry_with_credentials_is_narrowed(tmp_path, url):
    source, sources = SOURCE | {"url": url}, AptSources(tmp_path)
    sources.add_entry(source, Changes(False))
    sources.get_entry_path(source).chmod(0o644)
    changes = Changes(False)
    sources.add_entry(source, changes)
    assert changes and sources.get_entry_path(source).stat().st_mode & 0o777 == 0o600


def test_conflicting_source_keeps_bytes_and_links(tmp_path):
    others = b"\n# caf\xe9\r\ndeb https://os.example/?token=hunter2 stable main\r\n"
    path, hard_link, changes = tmp_path / "etc/apt/sources.list", tmp_path / "link", Changes(False)
    path.parent.mkdir(parents=True)
    path.write_bytes(others + f"deb {URL} /\n\n".encode())
    hard_link.hardlink_to(path)
    AptSources(tmp_path).add_entry(SOURCE, changes)
    assert hard_link.read_bytes().startswith(others)
    assert hard_link.read_bytes().endswith(f"# deb {URL} /\n\n".encode())
    assert "hunter2" not in str(changes.result())


def test_existing_keyring_is_backed_up(tmp_path, monkeypatch):
    keyring, destination = tmp_path / "new.gpg", tmp_path / "keyrings/cuda-keyring.gpg"
    keyring.write_bytes(b"new")
    destination.parent.mkdir()
    destination.write_bytes(b"old")
    manager = mock.Mock(**{"identify_file.return_value": ("repo", "1"), "list_installed.return_value": {}})
    manager.list_keyrings.return_value = {destination: keyring}
    monkeypatch.setattr(install, "MANIFEST_DIRECTORY", tmp_path)
    monkeypatch.setattr(install, "require_root", mock.Mock())
    for _run in range(2):
        install.install_package_file(manager, {"name": "repo.deb", "sha256": "0"}, mock.Mock(), Changes(False))
    assert [path.read_bytes() for path in sorted(destination.parent.iterdir())] == [b"new", b"old"]
