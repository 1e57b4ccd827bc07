"""Load a bundle into the store, without replacing a lock or reference that is newer than the bundle's."""

import contextlib
import json
import os
import shutil
import tarfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from ....module_utils._common.errors import IntegrityError, join_names
from ....module_utils._common.files import CHUNK_SIZE, file_digest
from ..._lock.rejections import back_up_lock
from ..namespaces import Namespace
from ..store import ArtifactStore
from . import archive, delta, signatures


@dataclass
class LoadResult:
    file_count: int = 0
    newer_locks: list[Path] = field(default_factory=list)  # of the store, which were kept
    signer: str | None = None
    is_signature_ignored: bool = False

    def list_warnings(self, bundle: Path) -> Iterator[str]:
        if self.is_signature_ignored:
            yield f"{bundle} has a signature, which was not verified, since stack_bundle_signers is not set."
        for path in self.newer_locks:
            yield f"Keeping {path}, which is newer than the lock in {bundle}. Delete it to use the bundle's."


def load_bundle(bundle: Path, store: ArtifactStore, signers: signatures.Signers | None = None) -> LoadResult:
    """Add the missing files of `bundle` to `store`, all or none. In check mode, documents go to its overlay."""
    result = LoadResult()
    if signers:
        manifest, result.signer = signatures.verify_bundle(bundle, signers, store)
    else:
        manifest, result.is_signature_ignored = archive.read_manifest(bundle), bool(signatures.read_signature(bundle))
    entries = {name: entry for name, entry in archive.list_entries(manifest).items() if name.startswith("store/")}
    with store.mutex(Namespace.LOADED_BUNDLES, "load"), store.create_temp_directory() as staging_directory:
        pending = {name: entry for name, entry in entries.items() if not _is_loaded(store, name, entry)}
        superseded = [name for name, entry in pending.items() if _is_superseded(store, name, entry)]
        pending = {name: pending[name] for name in pending.keys() - superseded}
        for source, members in delta.locate_members(bundle, manifest, pending).items():
            _stage_members(source, members, staging_directory)
        for name in sorted(pending):  # blobs come before the documents that refer to them
            if _install_member(staging_directory / name, name, pending[name], bundle, store):
                result.file_count += 1
            else:
                superseded.append(name)
    result.newer_locks = [_get_store_path(store, name) for name in superseded if _is_lock(name)]
    # This reference keeps the blobs from being pruned: behind an air gap they cannot be downloaded again.
    blobs = [
        {"sha256": entry["sha256"], "name": entry["name"]} for name, entry in entries.items() if archive.is_blob(name)
    ]
    plans = archive.list_recorded_plans(manifest)
    store.put_value(Namespace.LOADED_BUNDLES, blobs, {"bundle": bundle.name, "blobs": blobs, "plans": plans})
    return result


def _stage_members(bundle: Path, entries: Mapping[str, archive.Entry], directory: Path) -> None:
    """Extract `entries` into `directory`, and raise IntegrityError unless each has its SHA-256."""
    pending = dict(entries)
    for name, stream in archive.read_members(bundle):
        if name in pending and _extract_member(stream, directory / name, pending[name]):
            del pending[name]
    if pending:
        reason = f"missing or altered: {join_names(sorted(entry['name'] for entry in pending.values()))}"
        raise IntegrityError(f"The bundle {bundle} is corrupt", reason, archive.RECREATE_ADVICE)


def _extract_member(source: IO[bytes], target: Path, entry: archive.Entry) -> bool:
    """Write a member to `target`, and return whether it matches its manifest `entry`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(tarfile.TarError), target.open("wb") as stream:
        shutil.copyfileobj(source, stream, CHUNK_SIZE)
    target.chmod(archive.get_mode(entry))
    return file_digest(target) == entry["sha256"]


def _get_store_path(store: ArtifactStore, name: str) -> Path:
    return store.root / name.removeprefix("store/")


def _is_loaded(store: ArtifactStore, name: str, entry: archive.Entry) -> bool:
    path = store.overlay.get_read_path(_get_store_path(store, name))
    if not os.access(path, os.R_OK) or path.stat().st_size != entry["size"]:
        return False
    return archive.is_blob(name) or file_digest(path) == entry["sha256"]


def _is_lock(name: str) -> bool:
    return name.startswith("store/locks/")


def _is_superseded(store: ArtifactStore, name: str, entry: archive.Entry) -> bool:
    """Return whether the manifest alone shows that the store has a newer version of the document `name`."""
    return "modified_ns" in entry and _is_newer(store, name, entry["modified_ns"])


def _install_member(source: Path, name: str, entry: archive.Entry, bundle: Path, store: ArtifactStore) -> bool:
    """Move `source` into the store, and return True, unless the store has a newer version."""
    target = _get_store_path(store, name)
    if not archive.is_blob(name):
        modified_ns = entry.get("modified_ns") or bundle.stat().st_mtime_ns
        if _is_newer(store, name, modified_ns, source if _is_lock(name) and "modified_ns" not in entry else None):
            return False
        os.utime(source, ns=(modified_ns, modified_ns))
        if _is_lock(name):
            back_up_lock(store, target)
        target = store.overlay.get_write_path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)
    return True


def _is_newer(store: ArtifactStore, name: str, modified_ns: int, undated_lock: Path | None = None) -> bool:
    """A bundle of release 0.1.0 has no modification times, so the versions of its `undated_lock` are compared."""
    stored = store.overlay.get_read_path(_get_store_path(store, name))
    try:
        document = json.loads(stored.read_bytes())
    except (FileNotFoundError, ValueError):  # the bundle's copy repairs a corrupt file
        return False
    if undated_lock:
        actual, incoming = _parse_versions(document), _parse_versions(json.loads(undated_lock.read_bytes()))
        differences = [
            actual[name] > incoming[name] for name in actual.keys() & incoming.keys() if actual[name] != incoming[name]
        ]
        if differences:
            return any(differences)
    return stored.stat().st_mtime_ns > modified_ns


def _parse_versions(lock: Mapping[str, Any]) -> dict[tuple[str, str], Any]:
    from rattler import Version

    return {
        (section, package["name"]): (Version(package["version"]), package.get("build_number", 0))
        for section in ("conda", "pip")
        for package in lock.get(section, ())
        if package.get("version")
    }
