"""Channel indexes and Anaconda's terms of service. Only loopback servers are contacted."""

import json

import pytest
import rattler
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.channels import Channels
from ansible_collections.gpufleet.stack.plugins.plugin_utils._fetch.mirrors import Mirrors
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore
from lab.channel import Channel
from lab.server import Server

DOMAIN = rattler.Channel("any").base_url.split("/")[2].removeprefix("conda.")
WEB_PAGE = b"<html>Sign in</html>"


def list_packages(url, tmp_path, offline=False, run="1"):
    settings = Settings(tmp_path / "store", Mirrors({}), offline)
    channels = Channels([url], settings, ArtifactStore(settings), run)
    return [name for index in channels.load_indexes(channels.urls, "linux-64") for name in index.package_names()]


@pytest.fixture
def server(tmp_path):
    Channel(tmp_path / "channel").add("app", "1.0")
    with Server(tmp_path / "channel") as server:
        yield server


@pytest.mark.parametrize("content", [WEB_PAGE, b"Not found", b"", b"\x28\xb5\x2f\xfd"])
def test_invalid_zst_falls_back_to_json(server, tmp_path, content):
    (server.directory / "linux-64/repodata.json.zst").write_bytes(content)
    assert list_packages(server.url, tmp_path) == ["app"]


def test_zst_is_preferred(server, tmp_path):
    from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.zstd import ZstdFile

    with ZstdFile(server.directory / "linux-64/repodata.json.zst", "w") as stream:
        stream.write(json.dumps({"packages": {"other-1-0.tar.bz2": {}}}).encode())
    assert list_packages(server.url, tmp_path) == ["other"]


@pytest.mark.parametrize("content", [WEB_PAGE, b"Maintenance", b'{"packages": {'])
def test_invalid_index_keeps_stored(server, tmp_path, content):
    list_packages(server.url, tmp_path)
    (server.directory / "linux-64/repodata.json").write_bytes(content)
    with pytest.raises(StackError, match="web page"):
        list_packages(server.url, tmp_path, run="2")
    assert list_packages(server.url, tmp_path, offline=True, run="3") == ["app"]


def get_download_url(channel, tmp_path, licenses=None, mirrors=None):
    settings = Settings(tmp_path, Mirrors(mirrors or {}), offline=True, licenses=licenses)
    channels = Channels([channel], settings, ArtifactStore(settings), "1")
    return channels.get_download_url(f"{channels.urls[0]}/noarch/repodata.json")


@pytest.mark.parametrize(
    "channel",
    [
        *("anaconda", "main", "r", "Anaconda", "r/", "main/linux-64", "anaconda/label/dev", "pkgs/free"),
        f"https://conda.{DOMAIN}/anaconda",
        f"http://CONDA.{DOMAIN}:80//main/",
        f"https://ann:secret@conda.{DOMAIN}/t/token/r/label/main",
        f"https://conda.{DOMAIN}/conda-forge/../%61naconda",
        f"https://{DOMAIN}/anaconda",
        f"https://conda-web.{DOMAIN}/main",
        "http://repo.anaconda.com/pkgs/main",
        "https://repo.continuum.io/pkgs/free",
    ],
)
def test_anaconda_channel_requires_license(channel, tmp_path):
    with pytest.raises(StackError, match=r"stack_accept_licenses: \[anaconda\]"):
        get_download_url(channel, tmp_path)
    assert get_download_url(channel, tmp_path, ["anaconda"]).endswith("/noarch/repodata.json")


@pytest.mark.parametrize(
    ("channel", "mirrors"),
    [("main", {"conda": "file:///mirror"}), ("private", {"private": f"https://conda.{DOMAIN}/main"})],
)
def test_mirror_requires_license(channel, mirrors, tmp_path):
    with pytest.raises(StackError, match="terms of service"):
        get_download_url(channel, tmp_path, mirrors=mirrors)


@pytest.mark.parametrize("channel", ["conda-forge/label/main", "rapidsai", "anaconda-extras", "file:///srv/main"])
def test_other_channel_needs_no_license(channel, tmp_path):
    assert channel in get_download_url(channel, tmp_path)
