"""A loopback HTTP or HTTPS server whose responses a test defines, and a private CA for it."""

import base64
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import run_command


class ScriptedServer(ThreadingHTTPServer):
    """`respond(request)` returns (status, headers, body). A Content-Length above len(body) drops the connection."""

    def __init__(self, respond, address="127.0.0.1", certificate=None):
        super().__init__((address, 0), _Handler)
        self.respond, self.requests = respond, []
        self.url = f"{'https' if certificate else 'http'}://{address}:{self.server_address[1]}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_bind(self):
        self.socket.bind(self.server_address)  # without the base class's reverse DNS lookup
        self.server_address = self.socket.getsockname()

    def server_close(self):
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    @property
    def credentials(self):
        return base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()

    def do_GET(self):
        self.server.requests.append(self)
        status, headers, body = self.server.respond(self)
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def create_certificates(directory):
    """Return a CA from plain `openssl req -x509`, and the key and certificate that it issued for 127.0.0.1."""
    request = ("openssl", "req", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
    ca, ca_key, server, csr = (directory / name for name in ("ca.pem", "ca.key", "server.pem", "server.csr"))
    run_command(*request, "-x509", "-subj", "/CN=ca", "-keyout", ca_key, "-out", ca)
    run_command(
        *request, "-subj", "/CN=server", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", server, "-out", csr
    )
    issued = run_command("openssl", "x509", "-req", "-in", csr, "-CA", ca, "-CAkey", ca_key, "-copy_extensions", "copy")
    server.write_text(f"{server.read_text()}{issued[issued.index('-----BEGIN') :]}\n")
    return ca, server
