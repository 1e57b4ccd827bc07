"""A downloader that gives up on an unreachable server within seconds, for plan.yml on a controller with no network."""

import functools
from pathlib import Path
from urllib.parse import urlsplit

from ...module_utils._common import download as basic_client
from ...module_utils._common.secrets import split_userinfo

PROBE_TIMEOUT_SECONDS = 5


def download_if_reachable(url: str, target: Path, etag: str | None) -> str | None:
    parts = urlsplit(split_userinfo(url)[0])
    if parts.scheme not in ("http", "https"):
        return basic_client.download(url, target, etag)
    if reason := _probe_server(f"{parts.scheme}://{parts.netloc}/"):
        raise basic_client.DownloadError(reason)
    from . import http_client

    return http_client.download(url, target, etag)


@functools.cache
def _probe_server(origin: str) -> str | None:
    """Return why `origin` is unreachable, or None if it answers with anything."""
    import requests

    try:
        requests.head(origin, timeout=PROBE_TIMEOUT_SECONDS).close()
    except requests.exceptions.SSLError:  # http_client trusts other CAs
        return None
    except requests.Timeout:
        return f"the server did not answer within {PROBE_TIMEOUT_SECONDS} s"
    except requests.RequestException as error:
        return str(basic_client.create_transport_error(error))
    return None
