"""The hosts' client, against TLS servers on loopback that misbehave on demand."""

import base64
import contextlib
import errno
import hashlib
import socket
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.cache import PARALLEL_DOWNLOAD_COUNT, Cache
from ansible_collections.gpufleet.stack.plugins.module_utils._common.protocol import ModuleCall
from ansible_collections.gpufleet.stack.plugins.module_utils._relays import client
from ansible_collections.gpufleet.stack.plugins.plugin_utils._relays.certificates import generate_certificate

PASSWORD = "relay-test-password"
CONTENTS = {hashlib.sha256(data).hexdigest(): data for data in (b"blob %d " % index * index for index in range(30))}
BLOBS = [{"sha256": sha256, "name": "file"} for sha256 in CONTENTS]


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        server, body, is_probe = self.server, CONTENTS.get(self.path[1:], b""), self.path == client.HEALTH_PATH
        fault = server.fault
        server.requests.append((self.client_address, self.path))
        assert base64.b64decode(self.headers["Authorization"].split()[1]).decode() == f"gpufleet:{PASSWORD}"
        if fault == "hung":
            server.is_closed.wait()
        if fault == "slow" and not is_probe and len(body) > 220:
            time.sleep(0.5)
        if fault == "corrupt" or (fault == "corrupt cache" and not self.headers["Cache-Control"]):
            body = body.upper()
        if fault == "oversized":
            body *= 2
        self.send_response(fault if isinstance(fault, int) else 200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[:-1] if fault == "truncated" else body)
        self.close_connection = fault in ("truncated", "closes idle connections")

    def log_message(self, *_args):
        pass


@pytest.fixture
def start_source(tmp_path, monkeypatch):
    for name in ("CONNECT_TIMEOUT_SECONDS", "PROBE_TIMEOUT_SECONDS"):
        monkeypatch.setattr(client, name, 1)
    monkeypatch.setattr(client, "PROBE_INTERVAL_SECONDS", 0.1)
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:0")

    def start_server(label, fault=None):
        certificate, key = generate_certificate("127.0.0.1")
        (tmp_path / "server.pem").write_text(certificate + key.reveal())
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tmp_path / "server.pem")
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.fault, server.requests, server.is_closed = fault, [], threading.Event()
        server.handle_error = lambda *_args: None
        certificate = generate_certificate("127.0.0.1")[0] if fault == "other certificate" else certificate
        server.source = {"label": label, "url": f"https://127.0.0.1:{server.server_port}", "certificate": certificate}
        if fault == "refused":
            server.socket.shutdown(socket.SHUT_RDWR)
        elif fault != "suspended":
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            stack.callback(server.shutdown)
            stack.callback(server.is_closed.set)
        return server

    with contextlib.ExitStack() as stack:
        yield start_server


def download_blobs(directory, *servers):
    cache = Cache(str(directory / "cache"))
    blobs = [(blob, len(CONTENTS[blob["sha256"]])) for blob in BLOBS]
    params = {"sources": [server.source for server in servers], "password": PASSWORD, "blobs": blobs}
    reply = client.download_blobs(ModuleCall(params, cache, False))
    cached = {path.parent.name: path.read_bytes() for path in directory.glob("cache/blobs/*/*")}
    assert cached == {blob["sha256"]: CONTENTS[blob["sha256"]] for blob in BLOBS if blob not in reply["unserved_blobs"]}
    return reply


def test_connections_are_reused(start_source, tmp_path):
    relay, server = start_source("relay r1"), start_source("server")
    assert download_blobs(tmp_path, relay, server) == {"unserved_blobs": [], "failed_urls": [], "warnings": []}
    clients = [address for address, path in relay.requests if path != client.HEALTH_PATH]
    assert len(clients) == len(BLOBS)
    assert 1 < len(set(clients)) <= PARALLEL_DOWNLOAD_COUNT
    assert not server.requests


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("refused", "refused the connection"),
        ("suspended", "timed out"),
        ("hung", "timed out"),
        (401, "rejected the password"),
        (302, "HTTP 302"),
        (502, "cannot connect to the store's server"),
        ("other certificate", "certificate is not the expected one"),
        ("corrupt", "wrong SHA-256"),
        ("oversized", "wrong SHA-256"),
        ("truncated", "closed the connection"),
    ],
)
def test_failed_source_is_abandoned(start_source, tmp_path, fault, reason):
    relay = start_source("relay r1", fault)
    reply = download_blobs(tmp_path, relay, start_source("server"))
    [warning] = reply["warnings"]
    assert "relay r1" in warning and reason in warning
    assert (reply["unserved_blobs"], reply["failed_urls"]) == ([], [relay.source["url"]])
    assert len(relay.requests) < len(BLOBS)


@pytest.mark.parametrize("fault", ["slow", "closes idle connections", "corrupt cache"])
def test_recoverable_fault_keeps_source(start_source, tmp_path, fault):
    reply = download_blobs(tmp_path, start_source("relay r1", fault))
    assert not reply["unserved_blobs"] and not reply["failed_urls"]
    assert len(reply["warnings"]) == (fault == "corrupt cache")


def test_missing_blobs_are_left_to_the_controller(start_source, tmp_path):
    reply = download_blobs(tmp_path, start_source("relay r1", 404))
    assert (reply["unserved_blobs"], reply["failed_urls"]) == (BLOBS, [])
    assert "lacks some files" in reply["warnings"][0]


def test_full_disk_is_not_a_source_failure(start_source, tmp_path, monkeypatch):
    relay, open_path = start_source("relay r1"), Path.open
    monkeypatch.setattr(
        Path, "open", lambda path, mode="r": open_path(Path("/dev/full") if mode == "wb" else path, mode)
    )
    with pytest.raises(OSError) as error:
        download_blobs(tmp_path, relay)
    assert error.value.errno == errno.ENOSPC
