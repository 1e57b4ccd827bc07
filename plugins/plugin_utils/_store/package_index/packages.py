"""Select the store's conda packages, wheels and sdists that an export may publish."""

import fnmatch
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from ....module_utils._builds.artifact_directory import get_project_name
from ....module_utils._common.cache import ArtifactRef, is_private, validate_file_name
from ....module_utils._common.errors import InputError
from ....module_utils._common.files import read_document
from ....module_utils._environment.wheels import PREFIX_FILE
from ..._conda import locks
from ..namespaces import Namespace
from ..store import FORMAT, ArtifactStore, get_file_name

CONDA_DIRECTORY, PIP_DIRECTORY = "conda", "simple"


@dataclass(frozen=True)
class Package:
    directory: str  # in the export: conda/SUBDIR or simple/PROJECT
    blob: ArtifactRef
    origin: str  # for messages
    record: Mapping[str, Any] = field(default_factory=dict)  # of a conda package

    @property
    def path(self) -> str:
        return f"{self.directory}/{validate_file_name(self.blob['name'])}"


@dataclass
class Selection:
    packages: dict[str, Package] = field(default_factory=dict)  # by path
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by path


def list_candidates(store: ArtifactStore, lock_dirs: Iterable[Path], has_built_wheels: bool) -> Iterator[Package]:
    """Yield the packages of all locks, newest lock first, and then the built wheels, newest first."""
    paths = [*store.overlay.list_files(store.root / "locks", "*.json")]
    # Not `glob`, which finds nothing in a directory that it cannot read, and so would empty the export.
    paths += [path for directory in lock_dirs for path in directory.iterdir() if path.match("*-linux-*.json")]
    if not paths:
        next_step = "Check stack_store, and load a bundle or run site.yml first. Name a lock_dir in lock_dirs."
        raise InputError(f"Cannot export {store.root}", "it has no lock", next_step)
    for path in sorted(paths, key=lambda path: (-path.stat().st_mtime_ns, path)):
        lock = locks.read_lock(path) or locks.Lock()
        for record in lock.conda:
            channel, subdir, _file_name = record["url"].rsplit("/", 2)
            blob = ArtifactRef(
                sha256=record.get("sha256") or _find_sha256(store, record), name=get_file_name(record["url"])
            )
            yield Package(f"{CONDA_DIRECTORY}/{record.get('subdir') or subdir}", blob, channel, record)
        for entry in (item for locked in lock.pip for item in (locked, *locked.get("build_requires", ()))):
            project = canonicalize_name(entry["name"])
            # The archive of a directory, a git commit or a branch is no sdist.
            if not entry.get("folder") and canonicalize_name(entry["file"]).startswith(f"{project}-"):
                blob = ArtifactRef(sha256=entry["sha256"], name=entry["file"])
                yield Package(f"{PIP_DIRECTORY}/{project}", blob, path.name)
    for build in store.list_values(Namespace.BUILDS) if has_built_wheels else ():
        if _is_installable_wheel(store, blob := build["artifact"]):
            yield Package(f"{PIP_DIRECTORY}/{get_project_name(blob['name'])}", blob, "a build")


def select_packages(
    store: ArtifactStore, candidates: Iterable[Package], exclude: Sequence[str], warn: Callable[[str], None]
) -> Selection:
    """Of the `candidates` that share a path, the first one wins."""
    selection = Selection()
    for package in candidates:
        if reason := _find_skip_reason(store, package.blob, exclude):
            selection.skipped[package.path] = reason
        elif (first := selection.packages.setdefault(package.path, package)).blob != package.blob:
            warn(
                f"The store has different files named {package.blob['name']}. "
                f"Exporting the one from {first.origin}, not the one from {package.origin}."
            )
    selection.skipped = {path: reason for path, reason in selection.skipped.items() if path not in selection.packages}
    return selection


def _find_skip_reason(store: ArtifactStore, blob: ArtifactRef, exclude: Sequence[str]) -> str | None:
    if any(fnmatch.fnmatchcase(blob["name"].lower(), pattern.lower()) for pattern in exclude):
        return "excluded"
    if not blob["sha256"] or not store.path(blob).exists():
        return "not in the store"
    return "private" if is_private(store.path(blob)) else None


def _find_sha256(store: ArtifactStore, record: Mapping[str, Any]) -> str:
    """Look up a package of a channel that lists no SHA-256. The result is empty if it was not downloaded."""
    path = store.get_reference_path(Namespace.DOWNLOADS, record.get("md5") or record["url"])
    return str((read_document(store.overlay.get_read_path(path), FORMAT) or {}).get("sha256", ""))


def _is_installable_wheel(store: ArtifactStore, blob: ArtifactRef) -> bool:
    """A wheel that conda_env built embeds the prefix of its build, which pip would not replace."""
    if not blob["name"].endswith(".whl") or not zipfile.is_zipfile(store.path(blob)):
        return False
    with zipfile.ZipFile(store.path(blob)) as archive:
        return not any(name.endswith(f".dist-info/{PREFIX_FILE}") for name in archive.namelist())
