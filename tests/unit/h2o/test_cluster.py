import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.module_utils._h2o import cloud
from ansible_collections.gpufleet.stack.plugins.plugin_utils._catalog.catalog import Catalog
from ansible_collections.gpufleet.stack.plugins.plugin_utils._h2o.cluster import Cluster
from ansible_collections.gpufleet.stack.plugins.plugin_utils._h2o.configuration import (
    Configuration,
    compute_settings_digest,
)
from ansible_collections.gpufleet.stack.plugins.plugin_utils._h2o.release import Release
from ansible_collections.gpufleet.stack.plugins.plugin_utils._h2o.service import DescribeNode
from cryptography.hazmat.primitives.serialization import Encoding, pkcs12
from lab.h2o_nodes import CREDENTIALS, build_member, generate_credentials
from lab.local_context import apply_operation, create_operation
from lab.workers import SLICE_VARIABLES

OTHER_CREDENTIALS = generate_credentials()


def configure(*members, host="a", version="3.46.0.12"):
    return Configuration(Cluster(dict(zip("abc", members))), host, Release(version, Catalog()))


def get_command(configuration):
    unit = configuration.files["/etc/systemd/system/h2o3.service"]["text"]
    (line,) = (line for line in unit.splitlines() if line.startswith("ExecStart="))
    return line


def test_single_node_defaults():
    assert "-Xmx32000m" in get_command(configure(build_member()))
    assert "-ip 127.0.0.1 -web_ip 127.0.0.1" in get_command(configure(build_member()))


def test_errors_mask_credentials():
    configure(build_member(password="chosen-password"))
    error = StackError("Failed", f"chosen-password {CREDENTIALS['key']}", "Retry.")
    assert "chosen-password" not in str(error)
    assert "PRIVATE" not in str(error)


@pytest.mark.parametrize(
    ("members", "address"),
    [
        ([build_member(address="0.0.0.0/0")], "192.0.2.1"),
        ([build_member(address="10.1.0.1")], "10.1.0.1"),
        ([build_member()], "127.0.0.1"),
        ([build_member(address="127.0.0.1", secure=True)], "127.0.0.1"),
        ([build_member(), build_member(2)], "192.0.2.1"),
        ([build_member(address="10.1.0.0/16"), build_member(2)], "10.1.0.1"),
    ],
)
def test_authentication_and_tls_by_default(members, address):
    configuration = configure(*members)
    for flag in (f"-web_ip {address} ", "-jks ", "-hash_login ", "-internal_security_conf "):
        assert flag in get_command(configuration)
    public = "".join(file["text"] for file in configuration.files.values() if not file["is_secret"])
    assert CREDENTIALS["password"] not in public
    assert "PRIVATE" not in public
    readers = {
        file["owner"] for file in configuration.files.values() if CREDENTIALS["password"] in (file["text"] or "")
    }
    assert readers == {"root", "ana"}


def test_security_is_opt_out():
    assert "-hash_login" not in get_command(configure(build_member(address="10.1.0.1", secure=False)))
    with pytest.raises(StackError, match="every interface without authentication"):
        configure(build_member(), version="3.6.0.8")
    assert "-web_ip" not in get_command(configure(build_member(secure=False), version="3.6.0.8"))


def test_members_derive_equal_files():
    first, second = (
        configure(build_member(), build_member(2, new_credentials=OTHER_CREDENTIALS), host=host) for host in "ab"
    )
    for path in ("/etc/h2o3/client/certificate.pem", "/etc/h2o3/server/flatfile", "/etc/h2o3/client/ana.login"):
        assert first.files[path] == second.files[path]
    assert first.files["/etc/h2o3/server/flatfile"]["text"] == "192.0.2.1:54321\n192.0.2.2:54321\n"
    (keystore,) = (file["base64"] for file in first.files.values() if file["base64"])
    certificate = pkcs12.load_pkcs12(base64.b64decode(keystore), b"h2oh2o").cert.certificate
    assert certificate.public_bytes(Encoding.PEM).decode() == first.record["endpoint"]["certificate"]


def test_new_member_adopts_credentials():
    for new_member in (build_member(new_credentials=OTHER_CREDENTIALS), build_member(credentials=OTHER_CREDENTIALS)):
        joined = configure(
            new_member, build_member(2, credentials=CREDENTIALS), build_member(3, credentials=CREDENTIALS)
        )
        assert joined.record["endpoint"]["credentials"] == f"h2o:{CREDENTIALS['password']}"


def test_configuration_id_covers_server_inputs():
    def compute_id(*more, **changes):
        return configure(build_member(**changes), build_member(2, **changes), *more).record["configuration_id"]

    assert (
        compute_id()
        == compute_id(credentials=CREDENTIALS, new_credentials=None)
        == compute_id(users=["bo"])
        == compute_id(memory_mb=64100)
    )
    others = [
        compute_id(heap="8g"),
        compute_id(password="new-password"),
        compute_id(jar_sha256="1"),
        compute_id(new_credentials=OTHER_CREDENTIALS),
        compute_id(build_member(3)),
    ]
    assert len({compute_id(), *others}) == 6


def test_settings_digest_covers_inputs():
    def compute_digest(members="ab", version="3.46.0.12", **changes):
        return compute_settings_digest(build_member(**changes), list(members), Release(version, Catalog()))

    assert compute_digest() == compute_digest(members="ba")
    changes = [{"members": "ac"}, {"users": ["bo"]}, {"heap": "8g"}, {"password": "new-password"}, {"user": "ml"}]
    assert len({compute_digest(), *(compute_digest(**change) for change in changes)}) == 6


def test_configuration_id_of_release():
    """If it changes, every cluster that release 0.1.0 started is restarted and loses its data."""
    assert (
        configure(build_member(secure=False), build_member(2, secure=False)).record["configuration_id"]
        == "31ddd4b4de265392"
    )


def test_arguments_are_quoted():
    line = get_command(configure(build_member(cluster='my "lab" 100% $HOME\nUser=root')))
    assert r'-name "my \x22lab\x22 100%% $$HOME\x0aUser=root" ' in line


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([build_member(), build_member(2, jar_sha256="1")], "a and b differ in jar_sha256"),
        ([build_member(password="first-password"), build_member(2)], "a and b differ in password"),
        ([build_member(address="127.0.0.1"), build_member(2)], r"addresses \(192.0.2.1, 10.1.0.1"),
        ([build_member(address="0.0.0.0")], "0.0.0.0/0 for its main address"),
        ([build_member(address="gpu01")], "address='gpu01'"),
        ([build_member(heap="lots")], "heap='lots'"),
        ([build_member(heap="64g")], "host's 64000 MB, not 65536 MB"),
        ([build_member(users=["../x"])], "expected a user name"),
        ([build_member(port=65535)], "port=65535"),
        ([build_member(java="java")], "absolute path"),
        ([build_member(secure=True, password="two\nlines")], "printable ASCII"),
    ],
)
def test_invalid_settings(members, message):
    with pytest.raises(StackError, match=message):
        configure(*members)


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ({}, (1, "")),
        ({"cloud_size": 2}, (2, "it sees 2 of 1 nodes")),
        ({"cloud_healthy": False}, (1, "not all nodes are healthy")),
        ({"cloud_name": "theirs"}, (None, "another service responds")),
    ],
)
def test_status_over_tls(tmp_path, response, expected):
    endpoint = configure(build_member(secure=True)).record["endpoint"]

    class Node(BaseHTTPRequestHandler):
        def do_GET(self):
            assert base64.b64decode(self.headers["Authorization"].split()[1]).decode() == endpoint["credentials"]
            self.send_response_only(200)
            self.end_headers()
            healthy = {"cloud_name": "h2o", "cloud_size": 1, "cloud_healthy": True, "consensus": True}
            self.wfile.write(json.dumps(healthy | response).encode())

    (tmp_path / "both.pem").write_text(CREDENTIALS["key"] + endpoint["certificate"])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "both.pem")
    with HTTPServer(("127.0.0.1", 0), Node) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request).start()
        size, error = cloud.get_status(dict(endpoint, port=server.server_port))
    assert (size, error.partition(" on ")[0]) == expected


def test_job_slice_cannot_change_cluster(tmp_path):
    options = {"members": ["localhost"], "settings": {"cluster": "h2o"}}
    result = apply_operation(create_operation(DescribeNode, options, SLICE_VARIABLES | {"stack_store": str(tmp_path)}))
    assert "would split the cluster" in result["msg"]
