"""Deltas: bundles that omit the members that earlier bundles, their bases, already hold."""

import contextlib
import tarfile
from collections.abc import Mapping
from pathlib import Path

from ....module_utils._common.errors import ConflictError, StackError, join_names
from . import archive
from .archive import Base, Entry, Manifest


def read_bases(path: Path) -> list[Base]:
    """Return the bundle at `path`, which may be only its manifest, after its own bases."""
    if tarfile.is_tarfile(path):
        manifest, name = archive.read_manifest(path), path.name
    else:
        with path.open("rb") as stream:
            content = stream.read(archive.MAX_MANIFEST_BYTES)
        manifest = archive.parse_manifest(content, f"Cannot use {path} as bundle_base")
        name = str(manifest.get("name", f"the bundle of {path.name}"))
    return [*manifest.get("bases", ()), Base(name=name, files=manifest["files"])]


def subtract_bases(manifest: Manifest, bases: list[Base]) -> Manifest:
    """Return `manifest` as a delta, or unchanged if `bases` hold none of its members."""
    files, used_bases = dict(manifest["files"]), list[Base]()
    for base in reversed(bases):
        names = [name for name, entry in files.items() if _is_same_member(entry, base["files"].get(name))]
        if names:
            used_bases.insert(0, Base(name=base["name"], files={name: files.pop(name) for name in names}))
    return {**manifest, "format": archive.DELTA_FORMAT, "files": files, "bases": used_bases} if used_bases else manifest


def locate_members(bundle: Path, manifest: Manifest, entries: Mapping[str, Entry]) -> dict[Path, dict[str, Entry]]:
    """Group `entries` by the file that holds them: `bundle`, or one of its bases in the same directory."""
    sources = {bundle: {name: entry for name, entry in entries.items() if name in manifest["files"]}}
    missing = {name: entry for name, entry in entries.items() if name not in manifest["files"]}
    base_names = [base["name"] for base in manifest.get("bases", ())]
    for path in sorted(bundle.parent.iterdir(), key=lambda path: path.name not in base_names) if missing else ():
        with contextlib.suppress(StackError, OSError):  # a file that is no bundle
            if missing and path != bundle and (path.name in base_names or path.suffix == ".tar") and path.is_file():
                files = archive.read_manifest(path)["files"]
                names = [name for name in missing if name in files and files[name]["sha256"] == missing[name]["sha256"]]
                sources[path] = {name: missing.pop(name) for name in names}
    if missing:
        bases = ", then ".join(base["name"] for base in manifest["bases"] if base["files"].keys() & missing.keys())
        packages = sorted(entry["name"] for name, entry in missing.items() if "/refs/" not in name)
        raise ConflictError(
            f"Cannot load the delta {bundle}",
            f"the store lacks {len(missing)} files of its base ({join_names(packages) or 'references'})",
            f"First load the earlier bundle {bases}, with the module stack_bundle. Or copy it into {bundle.parent}.",
        )
    return {path: members for path, members in sources.items() if members}


def _is_same_member(entry: Entry, other: Entry | None) -> bool:
    """The modification time counts, since it decides whether a lock or reference replaces the store's."""
    return other is not None and all(entry.get(key) == other.get(key) for key in ("sha256", "modified_ns"))
