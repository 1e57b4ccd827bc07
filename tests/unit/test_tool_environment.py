"""git and uv use the CAs, proxy and netrc file that the controller's HTTP client uses."""

import os

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.target import Target
from ansible_collections.gpufleet.stack.plugins.plugin_utils._fetch.git.repository import Repository
from ansible_collections.gpufleet.stack.plugins.plugin_utils._fetch.mirrors import Mirrors
from ansible_collections.gpufleet.stack.plugins.plugin_utils._pypi.interpreter import Interpreter
from ansible_collections.gpufleet.stack.plugins.plugin_utils._pypi.pip_request import PipRequest
from ansible_collections.gpufleet.stack.plugins.plugin_utils._pypi.pip_resolver import PipResolver
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore
from lab.fleet_lock import create_fleet_lock
from lab.scripted_server import ScriptedServer, create_certificates

NOT_FOUND = (404, {}, b"")
UNAUTHORIZED = (401, {"WWW-Authenticate": 'Basic realm="lab"'}, b"")


@pytest.fixture(params=["git", "uv"])
def send_request(request, tmp_path, monkeypatch):
    """Make the tool ask a URL for something that is not there."""
    for name in set(os.environ) - {"PATH"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))

    def send_request(url):
        store = ArtifactStore(Settings(tmp_path / "store", Mirrors({"pypi": url})))
        with pytest.raises(StackError):
            if request.param == "git":
                Repository(store, f"{url}/demo.git").resolve_ref("main", create_fleet_lock(store), print)
            else:
                interpreter = Interpreter("3.12.9", "3.12", Target("x86_64", "2.36", "5.4"))
                PipResolver(store, PipRequest(lines=["demo"]), interpreter).resolve({})

    return send_request


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_private_ca_and_netrc(send_request, variable, tmp_path, monkeypatch):
    ca, certificate = create_certificates(tmp_path)
    (tmp_path / "credentials").write_text("machine 127.0.0.1 login ann password secret\n")
    monkeypatch.setenv(variable, str(ca))
    monkeypatch.setenv("NETRC", str(tmp_path / "credentials"))
    with ScriptedServer(
        lambda request: NOT_FOUND if request.credentials else UNAUTHORIZED, certificate=certificate
    ) as server:
        send_request(server.url)
    assert "ann:secret" in [request.credentials for request in server.requests]


def test_proxy(send_request, monkeypatch):
    with ScriptedServer(lambda _: NOT_FOUND) as proxy, ScriptedServer(lambda _: NOT_FOUND, "127.0.1.1") as server:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        send_request(server.url)
        assert proxy.requests and not server.requests
        monkeypatch.setenv("no_proxy", "127.0.1.0/24")
        send_request(server.url)
        assert server.requests
