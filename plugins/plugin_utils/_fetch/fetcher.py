"""Decide whether the store already has a file or a URL, and add it after validation if not."""

import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from ...module_utils._common.cache import ArtifactRef, is_private
from ...module_utils._common.files import data_digest, file_digest
from ...module_utils._common.secrets import remove_userinfo_and_token
from .._store.namespaces import Namespace
from .file_validation import ExpectedFile

if TYPE_CHECKING:
    from .._store.store import ArtifactStore


class Fetcher:
    def __init__(self, store: "ArtifactStore") -> None:
        self._store = store

    def fetch_file(self, path: Path, expected: ExpectedFile) -> ArtifactRef:
        def add_file() -> ArtifactRef:
            expected.validate(path)
            return self._store.add(path)

        if (blob := self._find_blob(expected)) and (is_private(self._store.path(blob)) or not is_private(path)):
            return blob
        if path.is_relative_to(self._store.root):
            return add_file()
        status = path.stat()  # so that a large installer is read once, not once for each host and run
        key = [str(path), status.st_ino, status.st_size, status.st_ctime_ns, status.st_mode, expected.digest]
        return self._store.get_or_create(
            Namespace.LOCAL_FILES, key, add_file, lambda blob: expected.accepts_stored(self._store.path(blob))
        )

    def fetch_url(self, url: str, expected: ExpectedFile, revalidate: bool = False) -> ArtifactRef:
        key = expected.digest or remove_userinfo_and_token(url)
        origin = None if expected.digest else self._get_origin(expected.source)

        def download_file() -> ArtifactRef:
            if blob := self._find_blob(expected) or self._find_download(expected):
                return blob
            stored: ArtifactRef | None = self._store.get_value(Namespace.DOWNLOADS, key) if revalidate else None
            stored_etag = stored and self._store.get_value(Namespace.DOWNLOAD_ORIGINS, [origin, stored["sha256"]])
            with self._store.create_temp_directory() as temp_directory:
                path, local_path = temp_directory / "download", get_local_path(expected.source)
                etag = self._store.download(url, path, (stored_etag or {}).get("etag"), bool(expected.digest))
                if stored and etag is None:
                    return stored
                expected.validate(path)
                path.chmod(0o600 if local_path and is_private(local_path) else 0o644)
                blob = self._store.add(path, expected.name)
            if origin:
                self._store.put_value(Namespace.DOWNLOAD_ORIGINS, key, origin)
            if origin and etag:
                self._store.put_value(Namespace.DOWNLOAD_ORIGINS, [origin, blob["sha256"]], {"etag": etag})
            return blob

        def is_current(blob: ArtifactRef) -> bool:
            is_new_origin = (
                origin and self._store.get_or_create(Namespace.DOWNLOAD_ORIGINS, key, lambda: origin) != origin
            )
            return not revalidate and not is_new_origin and expected.accepts_stored(self._store.path(blob))

        return self._store.get_or_create(Namespace.DOWNLOADS, key, download_file, is_current)

    def _find_blob(self, expected: ExpectedFile) -> ArtifactRef | None:
        blob = ArtifactRef(sha256=expected.digest, name=expected.name)
        return blob if expected.digest and expected.algorithm == "sha256" and self._store.has(blob) else None

    def _get_origin(self, url: str) -> dict[str, str] | None:
        """Identify the mirror or local file at `url`. None means that it cannot be downloaded from.

        This is no part of the download's key, since the mirrors differ on the two sides of an air gap.
        """
        if path := get_local_path(url):
            return {"digest": data_digest([url, path.stat().st_size, path.stat().st_ctime_ns])}
        if self._store.offline or url.startswith("file:"):
            return None
        return {"digest": data_digest(remove_userinfo_and_token(url))}

    def _find_download(self, expected: ExpectedFile) -> ArtifactRef | None:
        """Find an earlier download by a checksum that is not its key, such as the md5 of an exported lock."""
        if expected.algorithm == "sha256":
            return None
        for blob in self._downloads:
            is_candidate = blob["name"] == expected.name and self._store.has(blob)
            if is_candidate and file_digest(self._store.path(blob), expected.algorithm) == expected.digest:
                return blob
        return None

    @functools.cached_property
    def _downloads(self) -> list[ArtifactRef]:
        return self._store.list_values(Namespace.DOWNLOADS)


def get_local_path(url: str) -> Path | None:
    """Return the existing file on the controller that a file: URL names."""
    path = Path(unquote(urlsplit(url).path))
    return path if url.startswith("file:") and os.path.isfile(path) else None
