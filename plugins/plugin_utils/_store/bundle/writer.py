"""Write files of the store to a bundle."""

import contextlib
import fcntl
import hashlib
import io
import json
import tarfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from ....module_utils._common.cache import is_private
from ....module_utils._common.errors import ConflictError, IntegrityError, StackError
from ....module_utils._common.files import CHUNK_SIZE, file_digest, open_atomic
from ..._fetch.git.metadata import BASE_MTIME
from ..._planner.recorded import RecordedPlan
from ..namespaces import Policy, list_namespaces
from ..store import CANDIDATE_DIRECTORY, ArtifactStore
from .archive import FORMAT, MANIFEST, Base, Entry, Manifest, get_mode, is_blob, read_manifest, read_members
from .delta import subtract_bases


class BundleWriter:
    """Bundles `store_files`, which are relative to the store's root, and `other_members`, by name.

    Members that one of `bases` holds are omitted.
    """

    def __init__(
        self,
        store: ArtifactStore,
        store_files: Iterable[str],
        other_members: Mapping[str, Path],
        hosts: Iterable[str],
        plans: Iterable[RecordedPlan] = (),
        bases: Iterable[Base] = (),
    ) -> None:
        excluded = tuple(f"refs/{namespace}/" for namespace in list_namespaces(Policy.LOCAL))
        included = (name for name in store_files if not name.startswith(excluded))
        prefix = f"{CANDIDATE_DIRECTORY}/"
        self._members = {
            f"store/{name.removeprefix(prefix)}": store.overlay.get_read_path(store.root / name)
            for name in sorted(included, key=lambda name: name.startswith(prefix))  # a candidate wins
        }
        self._members |= other_members
        blob_names = {blob["sha256"]: blob["name"] for _namespace, blob in store.list_references()}
        files = {name: _create_entry(name, path, blob_names) for name, path in self._members.items()}
        complete = Manifest(format=FORMAT, hosts=sorted(hosts), files=files, plans=list(plans))
        self.manifest = subtract_bases(complete, list(bases))

    def update(self, bundle: Path, check_mode: bool) -> tuple[bool, dict[str, Entry]]:
        """Write `bundle` unless it is up to date. Return whether it changes, and the entries that it had."""
        self.manifest["name"] = bundle.name
        previous = _read_replaceable_manifest(bundle)
        is_changed = previous != self.manifest or not self._is_intact(bundle)
        if not check_mode:
            _remove_partial_files(bundle.parent)
            if is_changed:
                self._write(bundle)
        return is_changed, previous["files"] if previous else {}

    def _is_intact(self, bundle: Path) -> bool:
        actual = {}
        with contextlib.suppress(tarfile.TarError):
            for name, stream in read_members(bundle):
                actual[name] = hashlib.file_digest(stream, "sha256").hexdigest()
        return all(actual.get(name) == entry["sha256"] for name, entry in self.manifest["files"].items())

    def _write(self, bundle: Path) -> None:
        """Verify each file first, so that a corrupt store cannot produce a bundle that fails behind the air gap."""
        text, files = json.dumps(self.manifest, indent=1, sort_keys=True).encode(), self.manifest["files"]
        with (
            open_atomic(bundle, 0o600 if any(entry.get("private") for entry in files.values()) else None) as target,
            tarfile.open(fileobj=target, mode="w", copybufsize=CHUNK_SIZE) as archive,  # type: ignore[call-overload]
        ):
            fcntl.flock(target, fcntl.LOCK_EX)  # see _remove_partial_files
            archive.addfile(_create_member(MANIFEST, len(text), 0o644), io.BytesIO(text))
            target.flush()
            for name, entry in sorted(files.items()):
                with self._members[name].open("rb") as stream:
                    if hashlib.file_digest(stream, "sha256").hexdigest() != entry["sha256"]:
                        next_step = f"Delete {self._members[name]} and run again."
                        raise IntegrityError(f"Cannot bundle {entry['name']}", "the store's copy is corrupt", next_step)
                    stream.seek(0)
                    archive.addfile(_create_member(name, entry["size"], get_mode(entry)), stream)


def _create_entry(member: str, path: Path, blob_names: Mapping[str, str]) -> Entry:
    sha256 = path.name if is_blob(member) else file_digest(path)
    entry = Entry(sha256=sha256, size=path.stat().st_size, name=blob_names.get(sha256, path.name))
    if member.startswith("store/") and is_private(path):
        entry["private"] = True
    if member.startswith("store/") and not is_blob(member):
        entry["modified_ns"] = path.stat().st_mtime_ns
    return entry


def _create_member(name: str, size: int, mode: int) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.mtime = size, mode, BASE_MTIME
    return member


def _read_replaceable_manifest(bundle: Path) -> Manifest | None:
    """Return the manifest of the file that a new bundle would replace. A file that is no bundle is an error."""
    if not bundle.exists() or (bundle.is_file() and bundle.stat().st_size == 0):
        return None
    try:
        return read_manifest(bundle)
    except StackError as error:
        next_step = "Move or delete that file, or set stack_bundle to another path."
        raise ConflictError(f"Cannot overwrite {bundle}", error.reason, next_step) from error


def _remove_partial_files(directory: Path) -> None:
    """Delete the incomplete bundles that killed runs left in `directory`. A live writer holds a lock on its file."""
    for path in directory.glob(".partial-????????"):
        if path.is_file() and not path.is_symlink():
            with contextlib.suppress(OSError), path.open("r+b") as stream:
                if stream.read(len(MANIFEST) + 1) == f"{MANIFEST}\0".encode():
                    fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    path.unlink()
