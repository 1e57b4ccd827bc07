"""The hosts' HTTP client. The controller's client shares its retry policy, errors and content decoding."""

import contextlib
import email.utils
import functools
import gzip
import http.client
import ipaddress
import shutil
import socket
import ssl
import time
import urllib.error
import urllib.request
import zlib
from pathlib import Path
from typing import Any, Callable, Optional
from urllib.parse import urlsplit

from .files import CHUNK_SIZE
from .http_auth import create_ssl_context, get_authorization, get_redirect_authorization
from .secrets import split_userinfo

MAX_ATTEMPTS = 4
READ_TIMEOUT_SECONDS = 30
INITIAL_BACKOFF_SECONDS = 0.5
MAX_RETRY_AFTER_SECONDS = 120
HEADERS = {"User-Agent": "gpufleet.stack", "Accept-Encoding": "identity"}

_GZIP_MAGIC = b"\x1f\x8b"
_TRANSFER_ERRORS = (ConnectionError, socket.timeout, ssl.SSLError, http.client.HTTPException)


class DownloadError(Exception):
    """`missing` means that the file does not exist. `retry_after` is the minimum delay before a retry, in seconds,
    or None if the failure is permanent. `progressed` means that a resumed transfer received more data."""

    def __init__(self, reason: str, missing: bool = False, retry_after: Optional[float] = None) -> None:
        super().__init__(reason)
        self.missing, self.retry_after, self.progressed = missing, retry_after, False


def download(url: str, target: Path, etag: Optional[str] = None) -> Optional[str]:
    """Write `url` to `target` and return its ETag, or "". Return None if `etag` is still current."""
    return call_with_retries(lambda: _download_once(url, target, etag))


def call_with_retries(attempt: Callable[[], Optional[str]]) -> Optional[str]:
    """Call `attempt` until it succeeds, fails permanently, or fails MAX_ATTEMPTS times in a row without progress."""
    failure_count = 0
    while True:
        try:
            return attempt()
        except DownloadError as error:
            failure_count = 1 if error.progressed else failure_count + 1
            if error.retry_after is None or failure_count == MAX_ATTEMPTS:
                raise
            time.sleep(max(error.retry_after, INITIAL_BACKOFF_SECONDS * 2 ** (failure_count - 1)))


def create_status_error(status: int, reason: str, headers: Any) -> DownloadError:
    message = f"the server answered {status} {reason}"
    if status not in (408, 429) and status < 500:
        return DownloadError(message, missing=status in (403, 404, 410))  # S3 answers 403 for a missing key
    delay = _parse_retry_after(headers.get("Retry-After", "0"))
    if delay > MAX_RETRY_AFTER_SECONDS:
        return DownloadError(f"{message}, and its Retry-After of {delay:.0f} s exceeds {MAX_RETRY_AFTER_SECONDS} s")
    return DownloadError(message, retry_after=delay)


def create_transport_error(error: BaseException) -> DownloadError:
    """Report only the root cause: the exceptions that wrap it quote the URL's path, which may contain a token."""
    for inner in (getattr(error, "reason", None), *error.args, error.__cause__):
        if isinstance(inner, BaseException):
            return create_transport_error(inner)
    if isinstance(error, (ssl.SSLCertVerificationError, ConnectionRefusedError)):
        return DownloadError(str(error))
    if isinstance(error, (ValueError, http.client.InvalidURL)):
        return DownloadError("the URL of the file or of the proxy is invalid or unsupported")
    if isinstance(error, _TRANSFER_ERRORS) or getattr(error, "errno", None) == socket.EAI_AGAIN:
        return DownloadError(f"the transfer was interrupted ({error!r})", retry_after=0)
    return DownloadError(str(error), missing=isinstance(error, FileNotFoundError))


def decode_content(path: Path, url: str, headers: Any) -> None:
    """Decompress a body with `Content-Encoding: gzip` in place.

    Some servers send that header with an unchanged .tar.gz, whose checksum is that of the compressed file.
    """
    if headers.get("Content-Encoding", "").lower() not in ("gzip", "x-gzip"):
        return
    decoded_path = path.with_name(f"{path.name}.decoded")
    try:
        with gzip.open(path) as source:
            header = source.read(512)
            is_gzip_file = urlsplit(url).path.endswith((".gz", ".tgz")) or header[257:262] == b"ustar"
            if is_gzip_file and not header.startswith(_GZIP_MAGIC):
                return
            source.seek(0)
            with decoded_path.open("wb") as stream:
                shutil.copyfileobj(source, stream, CHUNK_SIZE)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        with path.open("rb") as body:
            if body.read(2) == _GZIP_MAGIC:
                raise DownloadError(f"its gzip encoding is corrupt ({error})", retry_after=0) from error
    else:
        decoded_path.replace(path)
    finally:
        decoded_path.unlink(missing_ok=True)


def _parse_retry_after(value: str) -> float:
    if value.strip().isdecimal():
        return float(value)
    date = email.utils.parsedate_tz(value)
    return max(0, email.utils.mktime_tz(date) - time.time()) if date else 0


def _download_once(url: str, target: Path, etag: Optional[str]) -> Optional[str]:
    try:
        request = urllib.request.Request(split_userinfo(url)[0], headers=HEADERS)
        if authorization := get_authorization(url):
            request.add_unredirected_header("Authorization", authorization)
        if etag:
            request.add_header("If-None-Match", etag)
        with _get_opener().open(request, timeout=READ_TIMEOUT_SECONDS) as response, target.open("wb") as stream:
            shutil.copyfileobj(response, stream, CHUNK_SIZE)
            if stream.tell() < int(response.headers.get("Content-Length", 0)):
                raise ConnectionResetError(f"received only {stream.tell()} bytes")
    except urllib.error.HTTPError as error:
        if error.code == 304:
            return None
        raise create_status_error(error.code, error.reason, error.headers) from error
    except (urllib.error.URLError, ValueError, *_TRANSFER_ERRORS) as error:
        raise create_transport_error(error) from error
    decode_content(target, url, response.headers)
    return str(response.headers.get("ETag", ""))


class _RedirectHandler(urllib.request.HTTPRedirectHandler):
    """Follows 308, which urllib does only from Python 3.11, and keeps credentials within an origin."""

    http_error_308 = urllib.request.HTTPRedirectHandler.http_error_307

    def redirect_request(self, req: Any, fp: Any, code: int, msg: str, headers: Any, newurl: str) -> Any:
        request = urllib.request.Request(split_userinfo(newurl)[0], headers=req.headers)
        if authorization := get_redirect_authorization(req.full_url, newurl, req.get_header("Authorization")):
            request.add_unredirected_header("Authorization", authorization)
        return request


class _ProxyHandler(urllib.request.ProxyHandler):
    """Adds CIDR ranges to what no_proxy accepts."""

    def proxy_open(self, req: Any, proxy: str, type: str) -> Any:
        for entry in urllib.request.getproxies().get("no", "").split(","):
            with contextlib.suppress(ValueError):
                network = ipaddress.ip_network(entry.strip(), strict=False)
                if ipaddress.ip_address(urlsplit(req.full_url).hostname) in network:
                    return None
        return super().proxy_open(req, proxy, type)


@functools.cache
def _get_opener() -> urllib.request.OpenerDirector:
    https_handler = urllib.request.HTTPSHandler(context=create_ssl_context())
    return urllib.request.build_opener(https_handler, _RedirectHandler, _ProxyHandler)
