"""Git repositories for tests, and an HTTP server for them that requires a password."""

import base64
import contextlib
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from . import run_command


def run_git(directory, *args, **options):
    config = ["-c", "user.name=Lab", "-c", "user.email=lab@localhost", "-c", "protocol.file.allow=always"]
    return run_command("git", *config, *args, cwd=directory, **options)


def commit_all(directory, **options):
    """Commit every file to the branch `main`, and return the commit's hash."""
    run_git(directory, "init", "--initial-branch=main")
    run_git(directory, "add", ".", **options)
    run_git(directory, "commit", "--allow-empty", "-m", "Change", **options)
    return run_git(directory, "rev-parse", "HEAD")


def add_submodule(directory, source, path, url):
    """Add the repository `source` at `path`, and record `url` for it."""
    run_git(directory, "init", "--initial-branch=main")
    run_git(directory, "submodule", "add", source, path)
    run_git(directory, "config", "-f", ".gitmodules", f"submodule.{path}.url", url)


class GitServer(ThreadingHTTPServer):
    """Serves the repositories in `directory`. `command_lines` collects those of git at the time of each request."""

    def __init__(self, directory, credentials):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.directory, self.credentials = directory, credentials
        self.host = f"127.0.0.1:{self.server_port}"
        self.command_lines = set()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    def record_command_lines(self):
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                if self.host in (line := path.read_text(errors="replace")):
                    self.command_lines.add(line)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.record_command_lines()
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers["Authorization"] != f"Basic {base64.b64encode(self.server.credentials.encode()).decode()}":
            self.wfile.write(b'HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
            return
        path, _, query = self.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": self.server.directory,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        response = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True, check=True)
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + response.stdout)

    do_POST = do_GET

    def log_message(self, *_):
        pass
