"""A web server for a directory, which records its requests."""

import json
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Server(ThreadingHTTPServer):
    """`requests` lists {client, path, status, bytes}; a playbook reads the same list at `<url>/.requests`.

    `faults` maps a file's name to its next failures: 503, drop (no response), cut (the connection ends early),
    stall, truncated (a short file that has a matching Content-Length) or altered.
    """

    def __init__(self, directory, address="127.0.0.1"):
        super().__init__((address, 0), _Handler)
        self.directory = Path(directory)
        self.url = f"http://{address}:{self.server_address[1]}"
        self.requests = []
        self.faults, self.stalled = {}, threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def server_bind(self):
        self.socket.bind(self.server_address)  # without the base class's reverse DNS lookup
        self.server_address = self.socket.getsockname()

    def server_close(self):
        self.shutdown()
        super().server_close()

    @property
    def bytes_sent(self):
        return sum(request["bytes"] for request in self.requests)


class _Handler(SimpleHTTPRequestHandler):
    def __init__(self, request, client, server):
        super().__init__(request, client, server, directory=server.directory)

    def do_GET(self):
        if faults := self.server.faults.get(Path(self.path).name):
            return self._fail(faults.pop(0))
        if self.path != "/.requests":
            return super().do_GET()
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        return self.wfile.write(json.dumps(self.server.requests).encode())

    def _fail(self, fault):
        data = Path(self.translate_path(self.path)).read_bytes()
        body = data[:-1] + bytes([data[-1] ^ 1]) if fault == "altered" else data[:100]
        if fault == "503":
            self.send_error(503)
        elif fault != "drop":
            self.send_response(200)
            self.send_header("Content-Length", len(body if fault == "truncated" else data))
            self.end_headers()
            self.wfile.write(body)
        if fault == "stall":
            self.server.stalled.set()
            self.rfile.read()  # until the client times out

    def log_request(self, code="-", size="-"):
        self.record = {"client": self.client_address[0], "path": self.path, "status": int(code), "bytes": 0}
        self.server.requests.append(self.record)

    def copyfile(self, source, outputfile):
        while chunk := source.read(1 << 20):
            self.record["bytes"] += len(chunk)
            outputfile.write(chunk)

    def log_message(self, *_):
        pass
