"""Conda channels and their indexes.

Locks and hosts identify a channel by its public URL. Mirrors and credentials apply only to downloads.
"""

import re
import shutil
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from rattler import Channel, SparseRepoData

from ...module_utils._common.errors import FetchError, InputError, StackError
from ...module_utils._common.files import data_digest
from ...module_utils._common.secrets import restore_variables, strip_credentials, strip_directory_credentials
from .._ansible.settings import Settings, accepts
from .._catalog import load_table
from .._store.namespaces import Namespace
from .._store.store import ArtifactStore
from .._store.zstd import ZstdError, ZstdFile
from .licenses import is_anaconda_channel


class InvalidIndexError(FetchError):
    """A server sent something other than repodata."""


class UnknownChannelError(InputError, FetchError):
    """The server answered, and has no such channel."""


class Channels:
    def __init__(self, channels: Iterable[str], settings: Settings, store: ArtifactStore, run_id: str) -> None:
        """Each index is revalidated once per `run_id`."""
        self._settings, self._store, self._run_id = settings, store, run_id
        self._download_urls: dict[str, str] = {}  # by public URL
        self._is_expired = self._has_reused_index = False
        self._fetched_keys: set[str] = set()
        self.urls = self.add(channels)

    def add(self, channels: Iterable[str]) -> list[str]:
        """Register `channels`, and return their public URLs."""
        download_urls = dict(pair for channel in channels for pair in self._expand_channel(channel))
        self._download_urls = {**download_urls, **self._download_urls}
        return list(download_urls)

    def expire_indexes(self) -> bool:
        """Revalidate, once, the indexes that an earlier task fetched. Return whether there are any."""
        if self._is_expired or not self._has_reused_index:
            return False
        self._is_expired = True
        return True

    def qualify_spec(self, spec: str) -> str:
        """Replace the channel in `spec`, if any, with its public URL."""
        channel, _separator, rest = spec.rpartition("::")
        return f"{self.add([channel])[0]}::{rest}" if channel else strip_credentials(spec)

    def contains_url(self, url: str) -> bool:
        return url.rsplit("/", 2)[0] in self._download_urls

    def get_download_url(self, url: str) -> str:
        """Return the URL, with mirror and credentials, of the file at the public `url`."""
        channel_url = url.rsplit("/", 2)[0]
        base_url = self._download_urls.get(channel_url) or self._apply_mirror(channel_url)
        download_url = base_url + url.removeprefix(channel_url)
        urls = (url, self._settings.mirrors.redirect(download_url))
        if not accepts(self._settings.licenses, "anaconda") and any(map(is_anaconda_channel, urls)):
            raise InputError(
                f"Cannot use {channel_url}",
                "Anaconda's terms of service cover the channels `defaults`, `anaconda`, `main` and `r`",
                "Use conda-forge, or read the terms and add the line `stack_accept_licenses: [anaconda]`.",
            )
        return download_url

    def load_indexes(self, urls: Iterable[str], subdir: str) -> list[SparseRepoData]:
        indexes = []
        for url in urls:
            errors: list[InvalidIndexError] = []
            paths = {name: self._fetch_index(f"{url}/{name}/repodata.json", errors) for name in (subdir, "noarch")}
            if not any(paths.values()):
                if errors:
                    raise errors[0]
                reason = "the store has no index of it, and stack_offline is set" if self._store.offline else None
                download_url = self.get_download_url(f"{url}/noarch/repodata.json").rsplit("/", 2)[0]
                raise (FetchError if reason else UnknownChannelError)(
                    f"Cannot use the channel {strip_directory_credentials(download_url)}",
                    reason or f"it has no index for {subdir} or noarch",
                    "Check its name and your token, or redirect it in stack_mirrors.",
                )
            indexes += [SparseRepoData(Channel(url), name, path) for name, path in paths.items() if path]
        return indexes

    @cached_property
    def _alias(self) -> str:
        return Channel("any").base_url.removesuffix("/any/")

    def _expand_channel(self, channel: str) -> Iterator[tuple[str, str]]:
        channel = re.sub(r"/(linux-\w+|noarch)$", "", channel)
        if channel in ("defaults", "pkgs/main", "pkgs/r"):
            for name in ("pkgs/main", "pkgs/r") if channel == "defaults" else (channel,):
                yield (f"{load_table('upstreams')['anaconda']}/{name}",) * 2
        elif "://" not in channel:
            yield f"{self._alias}/{channel}", self._apply_mirror(f"{self._alias}/{channel}")
        else:
            public_url = strip_directory_credentials(channel)
            yield public_url, self._apply_mirror(public_url) if channel == public_url else channel

    def _apply_mirror(self, channel_url: str) -> str:
        mirrors = self._settings.mirrors
        if not channel_url.startswith(f"{self._alias}/"):
            return channel_url
        name = channel_url.removeprefix(f"{self._alias}/")
        return mirrors.get(name) or f"{mirrors.get('conda') or self._alias}/{name}"

    def _fetch_index(self, url: str, ignored_errors: list[InvalidIndexError]) -> Path | None:
        """Return the stored index, or None if there is none. An invalid .zst file only adds to `ignored_errors`."""
        download_url = self.get_download_url(url)
        key = restore_variables(strip_credentials(self._settings.mirrors.redirect(download_url)))
        path = self._store.root / "indexes" / f"{data_digest(key)}.json"
        with self._store.mutex(Namespace.INDEXES, key):
            metadata = (self._store.get_value(Namespace.INDEXES, key) or {}) if path.exists() else {}
            if self._store.offline and metadata:
                return path
            if metadata.get("run") == self._run_id and (key in self._fetched_keys or not self._is_expired):
                self._has_reused_index |= key not in self._fetched_keys
                return path
            self._fetched_keys.add(key)
            for suffix in (".zst", ""):
                stored_etag = metadata.get("etags", {}).get(suffix)
                try:
                    etag = self._download_index(download_url, suffix, stored_etag, path)
                except StackError as error:
                    if suffix and isinstance(error, InvalidIndexError):
                        ignored_errors.append(error)
                    elif not error.details.get("missing"):
                        raise
                    continue
                self._store.put_value(Namespace.INDEXES, key, {"run": self._run_id, "etags": {suffix: etag}})
                return path
        return None

    def _download_index(self, url: str, suffix: str, stored_etag: str | None, target: Path) -> str | None:
        """Replace `target` with a valid index, unless `stored_etag` is current. Return the current ETag."""
        with self._store.create_temp_directory() as temp_directory:
            index = temp_directory / "repodata.json"
            etag = self._store.download(url + suffix, temp_directory / f"repodata.json{suffix}", stored_etag)
            if etag is None:
                return stored_etag
            try:
                if suffix:
                    with ZstdFile(temp_directory / f"repodata.json{suffix}") as source, index.open("wb") as stream:
                        shutil.copyfileobj(source, stream)
                SparseRepoData(Channel("any"), "noarch", index).close()
            except (ZstdError, EOFError, OSError) as error:
                if getattr(error, "errno", None):  # a file system error, whereas rattler's parse error has no errno
                    raise
                raise InvalidIndexError(
                    f"Cannot read {url}{suffix}",
                    f"it is a web page or another file that is no channel index ({error})",
                    "Check the channel's URL, and whether a proxy or the server requires credentials.",
                ) from error
            target.parent.mkdir(exist_ok=True)
            index.replace(target)
        return etag
