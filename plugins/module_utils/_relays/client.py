"""Download blobs from the relays and the store's server, over a few persistent TLS connections."""

import base64
import contextlib
import http.client
import socket
import ssl
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import TypedDict
from urllib.parse import urlsplit

from .._common.cache import PARALLEL_DOWNLOAD_COUNT, ArtifactRef, Cache
from .._common.errors import IntegrityError
from .._common.protocol import ModuleCall
from .._common.secrets import Secret

USERNAME = "gpufleet"
HEALTH_PATH = "/health"
CONNECT_TIMEOUT_SECONDS = 5
# A relay sends nothing while it waits for a slice, which takes long on a busy link. So a source that is silent for
# PROBE_INTERVAL_SECONDS is probed, and one that answers the probes gets READ_TIMEOUT_SECONDS.
PROBE_INTERVAL_SECONDS = CONNECT_TIMEOUT_SECONDS + 1
PROBE_TIMEOUT_SECONDS = 10
READ_TIMEOUT_SECONDS = 600
_CHUNK_SIZE = 1 << 18
_NETWORK_ERRORS = (OSError, http.client.HTTPException)
_STATUS_REASONS = {
    401: "it rejected the password (HTTP {})",
    502: "it cannot connect to the store's server (HTTP {})",
    504: "its request to the store's server timed out (HTTP {})",
}


class Endpoint(TypedDict):
    """An nginx instance. Its self-signed `certificate` is the only one that a client accepts from it."""

    url: str
    certificate: str


class Source(Endpoint):
    label: str  # such as "relay r1"


class DownloadParams(TypedDict):
    sources: list[Source]
    password: str
    blobs: list[tuple[ArtifactRef, int]]  # with the size


class DownloadReply(TypedDict):
    unserved_blobs: list[ArtifactRef]
    failed_urls: list[str]
    warnings: list[str]


class SourceError(Exception):
    """The source is unusable. The message is the reason."""


class _ConnectionLostError(SourceError):
    pass


class _CorruptBodyError(SourceError):
    def __init__(self) -> None:
        super().__init__("it sent a file with the wrong SHA-256")


class _NotFoundError(Exception):
    """The source lacks one file, and stays usable."""


def download_blobs(call: ModuleCall[DownloadParams]) -> DownloadReply:
    """Add the blobs to the cache. Each source gets one attempt at those that the earlier sources did not serve."""
    password, pending = Secret(call.params["password"]), call.params["blobs"]
    reply = DownloadReply(unserved_blobs=[], failed_urls=[], warnings=[])
    for source in call.params["sources"]:
        if not pending:
            break
        client, subject = Client(source, password), f"{source['label']} ({source['url']})"
        try:
            client.download_all(pending, call.cache)
        except SourceError as error:
            reply["failed_urls"].append(source["url"])
            reply["warnings"].append(
                f"Cannot download from {subject}: {error}. The host uses its next source for the rest of this run."
                " To diagnose or repair it, run the playbook gpufleet.stack.relays."
            )
        else:
            if client.has_refreshed:
                reply["warnings"].append(f"{subject} sent a corrupt file, and a correct one on the second request.")
        pending = [(blob, size) for blob, size in pending if not call.cache.has(blob)]
    reply["unserved_blobs"] = [blob for blob, _size in pending]
    if pending and len(reply["failed_urls"]) < len(call.params["sources"]):
        reply["warnings"].append(
            "The store's server lacks some files, so the controller pushes them."
            " Check that stack_store is the directory that the server serves."
        )
    return reply


class Client:
    """It ignores proxy variables and follows no redirect, so `password` goes only to `endpoint`."""

    def __init__(self, endpoint: Endpoint, password: Secret, username: str = USERNAME) -> None:
        self.has_refreshed = False
        self._url = urlsplit(endpoint["url"])
        self._ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._ssl_context.load_verify_locations(cadata=endpoint["certificate"])
        credentials = Secret(base64.b64encode(f"{username}:{password.reveal()}".encode()).decode())
        self._headers = {"Authorization": f"Basic {credentials.reveal()}", "User-Agent": "gpufleet.stack"}
        self._connections: dict[int, http.client.HTTPSConnection] = {}  # by thread
        self._has_progress, self._is_aborted = threading.Event(), threading.Event()

    def probe(self) -> None:
        """Raise SourceError unless the endpoint accepts the password, and can reach the store's server."""
        try:
            with contextlib.closing(self._connect(PROBE_TIMEOUT_SECONDS)) as connection:
                connection.request("GET", HEALTH_PATH, headers=self._headers)
                _require_success(connection.getresponse())
        except _NETWORK_ERRORS as error:
            raise _to_source_error(error) from error

    def download_all(self, blobs: Sequence[tuple[ArtifactRef, int]], cache: Cache) -> None:
        """Add those of `blobs` that the endpoint has to `cache`, largest first. The first error aborts all."""
        ordered = sorted(blobs, key=lambda item: -item[1])
        with contextlib.ExitStack() as stack:
            stack.callback(self._close_connections)
            pool = stack.enter_context(ThreadPoolExecutor(PARALLEL_DOWNLOAD_COUNT))
            stack.callback(self._abort_downloads)
            running = {pool.submit(self._download_blob, blob, size, cache) for blob, size in ordered}
            while running:
                self._has_progress.clear()
                finished, running = wait(running, PROBE_INTERVAL_SECONDS, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                if running and not self._has_progress.is_set():
                    self.probe()

    def _download_blob(self, blob: ArtifactRef, size: int, cache: Cache) -> None:
        """Try twice: a server may close an idle connection, and `no-cache` makes a relay replace a corrupt copy."""
        try:
            self._download_once(blob, size, cache, {})
        except _ConnectionLostError:
            self._download_once(blob, size, cache, {})
        except _CorruptBodyError:
            self._download_once(blob, size, cache, {"Cache-Control": "no-cache"})
            self.has_refreshed = True

    def _download_once(self, blob: ArtifactRef, size: int, cache: Cache, headers: dict[str, str]) -> None:
        if self._is_aborted.is_set() or cache.has(blob):
            return
        try:
            with cache.create_blob(blob) as partial, partial.open("wb") as stream:
                for chunk in self._read_body(blob, size, headers):
                    self._has_progress.set()
                    stream.write(chunk)
        except _NotFoundError:
            return
        except IntegrityError as error:
            raise _CorruptBodyError from error

    def _read_body(self, blob: ArtifactRef, size: int, headers: dict[str, str]) -> Iterator[bytes]:
        """A generator, so that an error of the local disk is not taken for one of the network."""
        connection = self._connections.get(threading.get_ident())
        try:
            if not (connection and connection.sock):
                connection = self._connections[threading.get_ident()] = self._connect(READ_TIMEOUT_SECONDS)
            if self._is_aborted.is_set():
                raise SourceError("another download failed")
            connection.request("GET", f"/{blob['sha256']}", headers={**self._headers, **headers})
            response = connection.getresponse()
            if response.status in (403, 404):  # 403 is a file that the server's user cannot read
                response.read(_CHUNK_SIZE)
                raise _NotFoundError
            _require_success(response)
            if response.length != size:
                raise _CorruptBodyError
            yield from iter(lambda: response.read(_CHUNK_SIZE), b"")
            if response.length:
                raise ConnectionResetError("the response ended early")
        except (_CorruptBodyError, *_NETWORK_ERRORS) as error:
            if connection:
                connection.close()
            raise _to_source_error(error) from error

    def _connect(self, read_timeout: float) -> http.client.HTTPSConnection:
        connection = http.client.HTTPSConnection(
            str(self._url.hostname), self._url.port, timeout=CONNECT_TIMEOUT_SECONDS, context=self._ssl_context
        )
        connection.connect()
        connection.sock.settimeout(read_timeout)
        return connection

    def _abort_downloads(self) -> None:
        """Wake each thread that is blocked in a read. SSLSocket's own `shutdown` is not thread-safe."""
        self._is_aborted.set()
        for sock in filter(None, [connection.sock for connection in list(self._connections.values())]):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)

    def _close_connections(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()


def _require_success(response: http.client.HTTPResponse) -> None:
    if response.status != 200:
        raise SourceError(_STATUS_REASONS.get(response.status, "it answered HTTP {}").format(response.status))


def _to_source_error(error: BaseException) -> SourceError:
    if isinstance(error, SourceError):
        return error
    if isinstance(error, socket.timeout):
        return SourceError("it timed out")
    if isinstance(error, ssl.SSLCertVerificationError):
        return SourceError(f"its certificate is not the expected one ({error.verify_message})")
    if isinstance(error, ConnectionRefusedError):
        return SourceError("it refused the connection")
    if isinstance(error, (ConnectionError, ssl.SSLError, http.client.HTTPException)):
        return _ConnectionLostError("it closed the connection")
    return SourceError(str(error))
