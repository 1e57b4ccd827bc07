"""The HTTP clients of the controller and of hosts, against loopback servers."""

import email.utils
import gzip
import hashlib
import io
import os
import random
import subprocess
import sys
import tarfile
import time

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common import download
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._fetch.mirrors import Mirrors
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore
from lab import ROOT
from lab.scripted_server import ScriptedServer, create_certificates
from lab.tools import get_tool_prefix

CONTENT = random.Random(0).randbytes(10_000)
OK = (200, {}, CONTENT)
CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")
PRELUDE = (
    "import sys, pathlib, importlib; target = pathlib.Path(sys.argv[2]); "
    "load = lambda name: importlib.import_module('ansible_collections.gpufleet.stack.plugins.' + name); "
)
HOST_SCRIPT = PRELUDE + "load('module_utils._common.download').download(sys.argv[1], target)"
CONTROLLER_SCRIPT = PRELUDE + (
    "settings = load('plugin_utils._ansible.settings').Settings.read({'stack_store': str(target) + '.store'}.get); "
    "load('plugin_utils._store.store').ArtifactStore(settings).download(sys.argv[1], target)"
)


@pytest.fixture(autouse=True)
def delays(monkeypatch, tmp_path):
    """Isolate the environment, and record each delay instead of sleeping."""
    for name in [*CA_VARIABLES, "NETRC", *(name for name in os.environ if name.lower().endswith("_proxy"))]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    recorded = []
    monkeypatch.setattr(time, "sleep", recorded.append)
    return recorded


@pytest.fixture
def fetch(tmp_path):
    store = ArtifactStore(Settings(tmp_path / "store", Mirrors({})))
    return lambda url, checksum=None: store.path(store.fetch(url, checksum)).read_bytes()


@pytest.fixture(params=["controller", "host"])
def get(request, fetch, tmp_path):
    def get_on_host(url):
        download.download(url, tmp_path / "file")
        return (tmp_path / "file").read_bytes()

    return fetch if request.param == "controller" else get_on_host


def respond_in_order(*responses):
    remaining = list(responses)
    return lambda _request: remaining.pop(0)


def run_client(python, script, url, target, **variables):
    environment = os.environ | {"PYTHONPATH": ROOT / "collections", **variables}
    return subprocess.run([python, "-B", "-c", script, url, target], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("variable", CA_VARIABLES)
def test_private_ca(variable, tmp_path):
    ca, certificate = create_certificates(tmp_path)
    with ScriptedServer(lambda _: OK, certificate=certificate) as server:
        subprocess.run(["curl", "-sSf", "--cacert", ca, "-o", tmp_path / "expected", server.url], check=True)
        result = run_client(sys.executable, CONTROLLER_SCRIPT, server.url, tmp_path / "file", **{variable: ca})
    assert not result.stderr
    assert (tmp_path / "file").read_bytes() == (tmp_path / "expected").read_bytes()


@pytest.mark.parametrize("script", [CONTROLLER_SCRIPT, HOST_SCRIPT], ids=["controller", "host"])
@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.2"], ids=["unknown CA", "wrong name"])
def test_invalid_certificate_is_rejected(script, address, tmp_path):
    ca, certificate = create_certificates(tmp_path)
    variables = {"SSL_CERT_FILE": ca} if address == "127.0.0.2" else {}
    with ScriptedServer(lambda _: OK, address, certificate) as server:
        result = run_client(sys.executable, script, server.url, tmp_path / "file", **variables)
    assert "CERTIFICATE_VERIFY_FAILED" in result.stderr.rpartition("Error: ")[2]
    assert not server.requests


@pytest.mark.parametrize("version", ["3.9", "controller"])
def test_host_follows_308_with_credentials_and_private_ca(version, tmp_path):
    def respond(request):
        if request.credentials != "ann:p@ss":
            return 401, {}, b""
        return OK if request.path == "/new" else (308, {"Location": "/new"}, b"")

    python = sys.executable if version == "controller" else get_tool_prefix("python 3.9.*") / "bin/python"
    ca, certificate = create_certificates(tmp_path)
    with ScriptedServer(respond, certificate=certificate) as server:
        url = server.url.replace("://", "://ann:p%40ss@") + "/old"
        assert not run_client(python, HOST_SCRIPT, url, tmp_path / "file", SSL_CERT_FILE=ca).stderr
    assert (tmp_path / "file").read_bytes() == CONTENT


def test_https_proxy_with_private_ca(tmp_path):
    ca, certificate = create_certificates(tmp_path)
    with ScriptedServer(lambda _: OK) as origin, ScriptedServer(lambda _: OK, certificate=certificate) as proxy:
        variables = {"SSL_CERT_FILE": ca, "http_proxy": proxy.url}
        assert not run_client(sys.executable, CONTROLLER_SCRIPT, origin.url, tmp_path / "file", **variables).stderr
    assert (len(proxy.requests), len(origin.requests)) == (1, 0)


@pytest.mark.parametrize("source", ["url", "~/.netrc", "$NETRC"])
def test_credentials_follow_redirects_within_a_host(get, source, tmp_path, monkeypatch):
    netrc_path = tmp_path / ("other" if source == "$NETRC" else ".netrc")
    netrc_path.write_text(f"machine 127.0.0.1 login ann password {'unused' if source == 'url' else 'secret'}\n")
    netrc_path.chmod(0o644)
    if source == "$NETRC":
        monkeypatch.setenv("NETRC", str(netrc_path))
    with ScriptedServer(lambda _: OK, "127.0.0.2") as other:
        redirects = respond_in_order((302, {"Location": "/b"}, b""), (307, {"Location": other.url}, b""))
        with ScriptedServer(redirects) as server:
            assert get(server.url.replace("://", "://ann:secret@" if source == "url" else "://") + "/a") == CONTENT
    assert [request.credentials for request in server.requests + other.requests] == ["ann:secret", "ann:secret", ""]


def test_credentials_do_not_follow_to_another_port(get):
    with ScriptedServer(lambda _: OK) as other, ScriptedServer(lambda _: (302, {"Location": other.url}, b"")) as server:
        get(server.url.replace("://", "://ann:secret@"))
    assert other.requests[0].credentials == ""


@pytest.mark.parametrize("status", [408, 429, 503])
@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after(get, status, as_date, delays):
    value = email.utils.formatdate(time.time() + 50, usegmt=True) if as_date else "50"
    with ScriptedServer(respond_in_order((status, {"Retry-After": value}, b""), OK)) as server:
        assert get(server.url) == CONTENT
    assert delays == [pytest.approx(50, abs=5)]


def test_retry_after_limit(fetch, delays):
    respond = respond_in_order((429, {"Retry-After": "3600"}, b""), OK)
    with ScriptedServer(respond) as server, pytest.raises(StackError, match="3600 s exceeds 120 s"):
        fetch(server.url)
    assert not delays


def serve_ranges(validators, content=CONTENT, size=1000):
    """Send at most `size` bytes of each response."""

    def respond(request):
        start = int(request.headers.get("Range", "bytes=0-")[6:-1])
        headers = validators | {"Content-Length": len(content) - start}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        return 206 if start else 200, headers, content[start : start + size]

    return respond


@pytest.mark.parametrize("validators", [{"ETag": '"1"'}, {"ETag": 'W/"1"', "Last-Modified": "Monday"}, {}])
def test_resume(fetch, validators):
    with ScriptedServer(serve_ranges(validators)) as server:
        assert fetch(server.url, None if validators else hashlib.sha256(CONTENT).hexdigest()) == CONTENT
    assert len(server.requests) == 10
    assert server.requests[-1].headers["If-Range"] == validators.get("Last-Modified", validators.get("ETag"))


@pytest.mark.parametrize("validators", [{"ETag": '"1"'}, {}])
def test_changed_file_is_not_spliced(fetch, validators):
    old = serve_ranges(validators)
    new = serve_ranges(validators and {"ETag": '"2"'}, CONTENT[::-1], len(CONTENT))
    with ScriptedServer(lambda request: (old if len(server.requests) == 1 else new)(request)) as server:
        assert fetch(server.url) == CONTENT[::-1]


@pytest.mark.parametrize("script", [CONTROLLER_SCRIPT, HOST_SCRIPT], ids=["controller", "host"])
def test_cidr_in_no_proxy(script, tmp_path):
    with (
        ScriptedServer(lambda _: OK, "127.0.1.1") as internal,
        ScriptedServer(lambda _: (302, {"Location": internal.url}, b"")) as proxy,
    ):
        variables = {"http_proxy": proxy.url, "no_proxy": "localhost, 127.0.1.0/24"}
        assert not run_client(sys.executable, script, f"{proxy.url}/external", tmp_path / "file", **variables).stderr
    assert ([request.path for request in proxy.requests], len(internal.requests)) == ([f"{proxy.url}/external"], 1)


def create_tar_gz():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("empty"))
    return gzip.compress(buffer.getvalue())


@pytest.mark.parametrize(
    ("name", "expected", "is_encoded"),
    [
        ("repodata.json", b"{}", True),
        ("a.tar.gz", create_tar_gz(), True),
        ("a.tar.gz", create_tar_gz(), False),
        ("get?id=1", create_tar_gz(), False),
        ("PACKAGES.gz", gzip.compress(b"Package: a"), False),
        ("a.bin", b"not gzip", False),
    ],
    ids=lambda value: "body" if isinstance(value, bytes) else None,
)
def test_content_encoding(get, name, expected, is_encoded):
    body = gzip.compress(expected) if is_encoded else expected
    with ScriptedServer(lambda _: (200, {"Content-Encoding": "gzip"}, body)) as server:
        assert get(f"{server.url}/{name}") == expected
    assert server.requests[0].headers["Accept-Encoding"] == "identity"


def test_refused_connection_fails_at_once_without_the_token(fetch, delays):
    with ScriptedServer(lambda _: OK) as server:
        pass
    with pytest.raises(StackError, match="Connection refused") as raised:
        fetch(f"{server.url}/t/secret/file?signature=secret")
    assert "secret" not in str(raised.value)
    assert not delays
