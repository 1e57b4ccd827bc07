"""Environment locks: one file for each environment, request and kind of host."""

import contextlib
import glob
import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...module_utils._common.errors import IntegrityError
from ...module_utils._common.files import data_digest, file_digest, format_document, read_document
from ...module_utils._common.secrets import strip_credentials
from ...module_utils._environment.schema import CondaRecord
from .._ansible.overlay import NO_OVERLAY, Overlay
from .._fetch.fetcher import get_local_path
from .._lock import fleet_lock
from .._lock.lock_file import Document, make_portable
from .file_names import validate_file_names
from .request import Request
from .target import Target

if TYPE_CHECKING:
    from ...module_utils._environment.schema import Entry

FORMAT = 1
_REQUIRED_FIELDS = {"conda": ("name", "version", "build", "url"), "pip": ("name", "version", "file", "sha256")}


@dataclass(frozen=True)
class Lock:
    conda: list[CondaRecord] = field(default_factory=list)
    pip: list["Entry"] = field(default_factory=list)


class LockDirectory:
    """The locks of `request` in `directory`. Only `FleetLock.promote` writes them."""

    def __init__(self, directory: Path, request: Request, overlay: Overlay = NO_OVERLAY) -> None:
        self.directory, self._request, self._overlay = directory, request, overlay
        self._stem = f"{request.label}-{request.key}-"

    def get_file_name(self, target: Target) -> str:
        return f"{self._stem}{target.label}.json"

    def list_files(self, pattern: str) -> list[Path]:
        return self._overlay.list_files(self.directory, pattern)

    def list_locks(self) -> dict[str, Path]:
        """Return the lock for each kind of host, by its file name."""
        return {path.name: path for path in self.list_files(f"{glob.escape(self._stem)}*.json")}

    def compute_digests(self) -> dict[str, str]:
        return {name: file_digest(path) for name, path in self.list_locks().items()}

    def read(self, target: Target) -> Lock | None:
        return read_lock(self._overlay.get_read_path(self.directory / self.get_file_name(target)))


class RunLocks:
    """The locks of `request` as this run's `fleet` lock has them."""

    def __init__(self, fleet: fleet_lock.FleetLock, stored: LockDirectory, request: Request) -> None:
        self.stored, self._fleet, self._request = stored, fleet, request
        self.imported = LockDirectory(fleet.get_imported_directory(), request) if fleet.options.file else None

    def build_entry(self, file_name: str, is_refresh: bool = False) -> fleet_lock.Entry:
        path = str(self.stored.directory / file_name)
        location = self._request.location
        return fleet_lock.Entry(
            section="environments", name=file_name, path=path, is_refresh=is_refresh, location=location
        )

    def compute_digests(self) -> dict[str, str]:
        """Return the SHA-256 of the lock for each kind of host, with which a host can tell that it is current."""
        return {name: file_digest(path) for name, path in self._list_locks().items() if not self.is_outdated(name)}

    def is_outdated(self, file_name: str) -> bool:
        """Return whether a local source of the lock has changed. Offline, or with stack_lock_file, the lock decides."""
        if not self._request.has_local_sources or self._fleet.store.offline or self._fleet.is_strict:
            return False
        path, lock = self._list_locks().get(file_name), None
        with contextlib.suppress(IntegrityError):  # the resolver reports it, unless it replaces the lock
            lock = read_lock(path) if path else None
        return lock is not None and self._has_changed_source(lock)

    def read_predecessor(self, target: Target) -> Lock | None:
        """Return the environment's most recent lock under any request, but not that of another with the same label."""
        request, used = self._request, self._fleet.store.list_used_locks()
        excluded = set[str]().union(*used.values()) - used.get(request.location, set())
        pattern = f"{glob.escape(request.label)}-{'?' * len(request.key)}-{target.label}.json"
        paths = [path for path in self.stored.list_files(pattern) if path.name not in excluded]
        return read_lock(max(paths, key=lambda path: path.stat().st_mtime_ns)) if paths else None

    def compute_digest(self, entry: fleet_lock.Entry) -> str | None:
        """Return the digest of `entry` if it is frozen. With stack_lock_file it is equal on every controller."""
        path = self._fleet.get_frozen_path(entry)
        if self.imported and (document := read_document(path, FORMAT)):
            return hashlib.sha256(format_document(FORMAT, make_portable(document)).encode()).hexdigest()
        return file_digest(path) if path.exists() else None

    def _has_changed_source(self, lock: Lock) -> bool:
        """Check what the request's key does not cover: local files without a checksum, and a project's git tags."""
        request, store = self._request, self._fleet.store
        digests = {record["url"]: record.get("sha256") for record in lock.conda if record["url"] in request.explicit}
        for entry in lock.pip:
            if entry["file"] in request.pip.link_listings:
                digests[entry.get("url", "")] = entry["sha256"]
            if "scm_tags" in entry and (directory := request.pip.local.get(entry["local"])):
                from .._fetch.source_directory import SourceDirectory

                if SourceDirectory(directory.resolve(), {}).compute_tags_digest(store) != entry["scm_tags"]:
                    return True
        paths = {path: digest for url, digest in digests.items() if (path := get_local_path(url))}
        return any(store.fetch(str(path))["sha256"] != digest for path, digest in paths.items())

    def _list_locks(self) -> dict[str, Path]:
        """A lock that only the store has is not yet in stack_lock_file."""
        if self.imported:
            return self.imported.list_locks()
        frozen_directory = self._fleet.get_frozen_path(self.build_entry("any")).parent
        return self.stored.list_locks() | LockDirectory(frozen_directory, self._request).list_locks()


def compute_pip_digest(lock: Lock) -> str:
    """A lock does not record pip's dependencies, so its key `pip_digest` reveals that one was removed."""
    return data_digest(sorted(entry["name"] for entry in lock.pip))[:16]


def read_lock(path: Path) -> Lock | None:
    document = read_document(path, FORMAT)
    return None if document is None else parse_lock(document, str(path))


def parse_lock(document: Document, source: str) -> Lock:
    """Validate `document`. `source` names its origin in error messages."""
    sections: dict[str, Any] = {}
    for section, fields in _REQUIRED_FIELDS.items():
        packages = document.get(section)
        if not isinstance(packages, list) or not all(_has_fields(package, fields) for package in packages):
            raise IntegrityError(
                f"Invalid lock {source}",
                f"expected '{section}' to be a list of packages, each with {', '.join(fields)}",
                "Restore the lock from version control, or delete it to solve again.",
            )
        validate_file_names(packages, source)
        sections[section] = list(map(_strip_urls, packages))
    return Lock(**sections)


def _has_fields(package: Any, fields: tuple[str, ...]) -> bool:
    """Only the version of a pip source may be null."""
    return isinstance(package, dict) and all(
        isinstance(package.get(name), str) or (name == "version" and "file" in fields and name in package)
        for name in fields
    )


def _strip_urls(package: dict[str, Any]) -> dict[str, Any]:
    """Remove a token in a URL's path, which a lock of release 0.1.0 may hold, and which must not reach hosts."""
    return package | {key: strip_credentials(package[key]) for key in ("url", "git") if package.get(key)}
