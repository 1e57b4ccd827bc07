"""Which conda channels come under Anaconda's terms of service."""

import posixpath
import re
from urllib.parse import unquote, urlsplit

_REPOSITORY_HOSTS = ("repo.anaconda.com", "repo.continuum.io")
_CHANNELS = ("anaconda", "main", "r", "pkgs")  # Anaconda's own, among the named channels
_PATH_PREFIX = re.compile(r"(t/[^/]+/)?(download/)?")


def is_anaconda_channel(channel: str) -> bool:
    """`channel` is a channel's name, its URL, or the URL of one of its files."""
    if "://" not in channel:
        return channel.lower().partition("/")[0] in ("defaults", *_CHANNELS)
    parts = urlsplit(channel)
    host = (parts.hostname or "").rstrip(".")
    path = posixpath.normpath(f"/{unquote(parts.path).lower()}").lstrip("/")
    name = _PATH_PREFIX.sub("", path, count=1).partition("/")[0]
    return host in _REPOSITORY_HOSTS or (name in _CHANNELS and f".{host}".endswith(_get_channel_domain()))


def _get_channel_domain() -> str:
    """Return the domain of the server that holds the named channels, with a leading dot."""
    from rattler import Channel  # on demand, since the planner imports this module

    return "." + urlsplit(Channel("any").base_url).netloc.partition(".")[2]
