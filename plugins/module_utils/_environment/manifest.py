"""Which files of an environment are managed, and whether they were modified after their installation."""

import base64
import functools
import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Optional

from .._common.files import file_digest
from . import install_manifest
from .boundary import Boundary
from .prefix import CLONE_METADATA, HOOK_NAME, Prefix
from .snapshot import get_installed_path, list_files, list_parents, scan_tree

# Written by this collection or by conda's tools, and never edited by hand.
GENERATED_METADATA = re.compile(
    rf"conda-meta/(history|created_at|gpufleet-[^/]*|\.partial-[^/]*|[^/]*\.lock)|.*/(00-|zz-|_){HOOK_NAME}\.[^/]*"
)
SETTINGS = ("conda-meta/pinned", "conda-meta/state")
_BYTECODE = re.compile(r"(|.*?/)(?:__pycache__/([^/]*?)\.(?:cpython|pypy)[^/]*|([^/]*))\.pyc")


class _Entry(NamedTuple):
    """A record's entry for one file. Without `sha256`, a file newer than the record counts as modified."""

    sha256: Optional[str]
    record_mtime_ns: int


_Entries = dict[str, list[_Entry]]


class FileManifest:
    """The files that conda's records, pip's records and a clone's metadata list. Records are read on first use."""

    def __init__(self, prefix: Prefix) -> None:
        self._prefix = prefix

    def is_managed(self, name: str) -> bool:
        return name in SETTINGS or self._is_generated(name) or any(self._find_entries(name))

    def is_disposable(self, name: str) -> bool:
        """Return whether the existing file `name` is managed and unmodified, and so can be deleted safely."""
        if self._is_generated(name) or (name in SETTINGS and self._has_only_managed_settings(name)):
            return True
        path = self._prefix.path / name
        status = path.lstat()
        return any(
            entry.sha256 == file_digest(path)
            if entry.sha256 and stat.S_ISREG(status.st_mode)
            else status.st_mtime_ns <= entry.record_mtime_ns
            for entry in self._find_entries(name)
        )

    def _is_generated(self, name: str) -> bool:
        source = get_bytecode_source(name)
        return bool(GENERATED_METADATA.fullmatch(name)) or bool(source and any(self._find_entries(source)))

    def _has_only_managed_settings(self, name: str) -> bool:
        prefix, stored = self._prefix, install_manifest.read_install_manifest(self._prefix)
        if (
            not stored
            or (prefix.path / name).lstat().st_mtime_ns > (prefix.meta / install_manifest.NAME).stat().st_mtime_ns
        ):
            return False
        if name == "conda-meta/pinned":
            return set(prefix.read_meta_file("pinned").splitlines()) <= set(stored.manifest["pins"])
        return prefix.read_variables().keys() <= set(stored.manifest["variables"])

    def _find_entries(self, name: str) -> Iterator[_Entry]:
        """Yield lazily, so that an update of conda packages does not parse the records of pip."""
        yield from self._conda_entries.get(name, ())
        yield from self._pip_entries.get(name, ())
        yield from self._clone_entries.get(name, ())
        yield from self._aliased_entries.get(name, ())

    @functools.cached_property
    def _conda_entries(self) -> _Entries:
        entries: _Entries = {}
        site_packages = self._prefix.find_site_packages() or ""
        for dist in self._prefix.list_dists():
            record, record_name = self._prefix.read_record(dist), f"conda-meta/{dist}.json"
            paths = record.get("paths_data", {}).get("paths", [])
            digests = {get_installed_path(item["_path"], site_packages): _get_installed_digest(item) for item in paths}
            names = [*record.get("files", []), record_name]
            _add_entries(entries, self._prefix.path / record_name, {name: digests.get(name) for name in names})
        return entries

    @functools.cached_property
    def _pip_entries(self) -> _Entries:
        entries: _Entries = {}
        for metadata_path in self._prefix.list_metadata_paths():
            hashes = self._prefix.read_distribution_hashes(metadata_path)
            metadata = self._prefix.path / metadata_path
            candidates = (metadata / name for name in ("RECORD", "installed-files.txt", "PKG-INFO"))
            record = next(filter(Path.is_file, candidates), metadata)
            _add_entries(entries, record, {name: decode_pip_hash(text) for name, text in hashes.items()})
        return entries

    @functools.cached_property
    def _clone_entries(self) -> _Entries:
        entries: _Entries = {}
        clone = self._prefix.read_clone_metadata()
        if clone["files"]:  # format 1 cannot show whether a file outside any package was modified
            packaged = (name for name in clone["files"] if name in self._conda_entries or name in self._pip_entries)
            _add_entries(entries, self._prefix.meta / CLONE_METADATA, clone.get("digests") or dict.fromkeys(packaged))
        return entries

    @functools.cached_property
    def _aliased_entries(self) -> _Entries:
        """A record may list a file through a symlinked directory, such as lib64."""
        entries = {**self._pip_entries, **self._conda_entries}
        resolved_names = Boundary(self._prefix.path).filter_names(entries)
        return {resolved: entries[name] for name, resolved in resolved_names.items() if resolved != name}


def get_bytecode_source(name: str) -> Optional[str]:
    """Return the name of the .py file that `name` was compiled from, or None if `name` is not bytecode."""
    match = _BYTECODE.fullmatch(name) if name.endswith(".pyc") else None
    return f"{match[1]}{match[2] or match[3]}.py" if match else None


def list_conflicts(prefix: Prefix, incoming: Collection[str]) -> list[str]:
    """Return the existing files and directories that prevent writing the files `incoming`.

    A file that is where a directory is needed, or the reverse, counts only if no package lists it.
    """
    overwritten: list[str] = []
    type_conflicts = [
        name
        for name in list_parents(incoming)
        if os.path.lexists(prefix.path / name) and not (prefix.path / name).is_dir()
    ]
    for name in incoming:
        path = f"{prefix.path}/{name}"
        if os.path.islink(path) or not os.path.isdir(path):
            overwritten += [name] * os.path.lexists(path)
        else:
            type_conflicts += [name, *(f"{name}/{child}" for child in scan_tree(Path(path)))]
    manifest = FileManifest(prefix)
    return overwritten + [name for name in type_conflicts if not manifest.is_managed(name)]


def list_unmanaged_files(prefix: Prefix, directory: str = "") -> Iterator[str]:
    """Yield the files below `directory`, which is empty or ends with a slash, that no record lists."""
    manifest = FileManifest(prefix)
    return (name for name in list_files(prefix.path) if name.startswith(directory) and not manifest.is_managed(name))


def list_package_files(prefix: Prefix, dists: Iterable[str], metadata_paths: Iterable[str]) -> set[str]:
    """Return the files and records of the conda packages `dists` and of the pip packages at `metadata_paths`."""
    names = {name for dist in dists for name in (*prefix.list_files(dist), f"conda-meta/{dist}.json")}
    return names.union(*map(prefix.read_distribution_hashes, metadata_paths))


def list_manually_installed_files(prefix: Prefix, bundled: Optional[Collection[str]] = None) -> set[str]:
    """Return the files of the packages that another tool added to an environment that this collection manages.

    If it ran an installer there, `bundled` has the names of the installer's packages.
    """
    stored, cloned = install_manifest.read_install_manifest(prefix), set(prefix.read_clone_metadata()["files"])
    if not stored and not cloned and bundled is None:
        return set()
    linked = prefix.list_linked_dists() | {
        dist for dist in prefix.list_dists() if dist.rsplit("-", 2)[0] in (bundled or ())
    }
    dists = [dist for dist in prefix.list_dists() if dist not in linked and f"conda-meta/{dist}.json" not in cloned]
    accounted = [
        *cloned,
        *list_package_files(prefix, prefix.list_dists(), []),
        *(stored.files if stored else ()),
    ]
    directories = {name.partition("-info/")[0] + "-info" if "-info/" in name else name for name in accounted}
    return list_package_files(prefix, dists, [path for path in prefix.list_metadata_paths() if path not in directories])


def _add_entries(entries: _Entries, record: Path, digests: Mapping[str, Optional[str]]) -> None:
    mtime_ns = record.lstat().st_mtime_ns
    for name, sha256 in digests.items():
        entries.setdefault(name, []).append(_Entry(sha256, mtime_ns))


def _get_installed_digest(item: Mapping[str, Any]) -> Optional[str]:
    """`item` is from a record's paths_data. Its `sha256` is from before the prefix was written into the file."""
    return item.get("sha256_in_prefix") or (None if item.get("prefix_placeholder") else item.get("sha256"))


def decode_pip_hash(text: str) -> Optional[str]:
    match = re.fullmatch(r"sha256=([\w-]{43})=?", text, re.ASCII)
    return base64.urlsafe_b64decode(f"{match[1]}=").hex() if match else None
