"""Print how each port of the local H2O node answers a user without credentials: unauthenticated.py OPENSSL."""

import http.client
import json
import socket
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path

CLIENT = Path("/etc/h2o3/client")
NODE = json.loads((CLIENT / "node.json").read_text())


def get_status(method, path):
    context = ssl.create_default_context(cafile=CLIENT / "certificate.pem")
    connection = http.client.HTTPSConnection(NODE["ip"], NODE["port"], timeout=30, context=context)
    connection.request(method, path)
    return connection.getresponse().status


def is_handshake_accepted():
    """On the node port, H2O is the TLS client and verifies the peer's certificate. It sends no alert on failure."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile() as pem:
        request = [sys.argv[1], "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/O=H2O cluster"]
        subprocess.run([*request, "-keyout", pem.name, "-out", pem.name], check=True)
        context.load_cert_chain(pem.name)
    with socket.create_connection((NODE["ip"], NODE["port"] + 1), timeout=10) as connection:
        try:
            context.wrap_socket(connection, server_side=True).close()
        except OSError:
            return False
    return True


requests = [("GET", "/3/Cloud"), ("GET", "/3/Frames"), ("POST", "/99/Rapids"), ("GET", "/flow/index.html")]
print(json.dumps({"statuses": [get_status(*request) for request in requests], "handshake": is_handshake_accepted()}))
