"""The directory on a host that holds finished artifacts, each beside an install manifest that names its build.

A variant is the digest of a task's options. Tasks of different variants may produce files of the same name, so a
manifest lists the variants that use its file, and a task that needs another file gets a subdirectory.
"""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Optional, TypedDict

from .._common.cache import ArtifactRef, validate_file_name, validate_sha256
from .._common.errors import IntegrityError, StackError
from .._common.files import CHUNK_SIZE, file_digest, open_atomic, read_document, write_document
from .._common.ownership import get_backup_path
from .._common.protocol import ModuleCall, Result
from .._environment.prefix import normalize_python_name
from .records import BuildRecord, InstallManifest

FORMAT = 1
_MANIFEST_SUFFIX = ".receipt.json"


class InstallParams(TypedDict):
    path: str
    build: BuildRecord
    variants: list[str]


class InstallReply(TypedDict):
    backup: Optional[str]  # where an unmanaged or modified file at `path` was moved


def install_artifact(call: ModuleCall[InstallParams], mode: int = 0o644) -> InstallReply:
    """Copy the build's artifact from the host's cache to `path`."""
    path, build = Path(call.params["path"]), call.params["build"]
    backup = str(path.rename(get_backup_path(path))) if _is_unmanaged(path, build) else None
    with call.cache.path(build["artifact"]).open("rb") as stream, open_atomic(path, mode) as copy:
        shutil.copyfileobj(stream, copy, CHUNK_SIZE)
    write_manifest(call)
    return {"backup": backup}


def write_manifest(call: ModuleCall[InstallParams]) -> Result:
    path = Path(call.params["path"])
    document = {"build": call.params["build"], "stamp": _read_stat(path), "variants": call.params["variants"]}
    write_document(_get_manifest_path(path), FORMAT, document)
    return {}


def list_manifests(directory: Path, variant: Optional[str]) -> list[InstallManifest]:
    directories = [directory / variant, directory] if variant else [directory]
    paths = (path for parent in directories for path in sorted(parent.glob(f".*{_MANIFEST_SUFFIX}")))
    manifests = (_read_manifest(path.with_name(path.name[1:].removesuffix(_MANIFEST_SUFFIX))) for path in paths)
    return [manifest for manifest in manifests if manifest]


def has_variant(manifest: InstallManifest, variant: Optional[str]) -> bool:
    return variant in (None, *manifest["variants"])


def select_path(directory: str, name: str, variant: Optional[str], manifests: Sequence[InstallManifest]) -> str:
    """Return where a task of `variant` installs the file `name`."""
    default, private = f"{directory}/{name}", f"{directory}/{variant}/{name}"
    variants_by_path = {manifest["path"]: set(manifest["variants"]) for manifest in manifests}
    return private if private in variants_by_path or variants_by_path.get(default, set()) - {variant} else default


def is_valid_artifact(artifact: ArtifactRef) -> bool:
    """Return whether the name and the digest are safe as path components."""
    try:
        validate_file_name(artifact["name"])
        validate_sha256(artifact["sha256"])
    except StackError:
        return False
    return True


def get_project_name(file_name: str) -> str:
    """Return the normalized project name of a wheel, a .dist-info or an .egg-info."""
    return normalize_python_name(file_name.partition("-")[0])


def _read_manifest(path: Path) -> Optional[InstallManifest]:
    manifest_path = _get_manifest_path(path)
    document = read_document(manifest_path, FORMAT)
    if document is None:
        return None
    try:
        build, is_intact = document["build"], document["stamp"] == _read_stat(path)
        is_complete = build.keys() >= {"recipe", "target", "tools", "capabilities", "cpu"}
        is_valid = is_complete and is_valid_artifact(build["artifact"]) and build["artifact"]["name"] == path.name
    except (AttributeError, KeyError, TypeError):
        is_valid = False
    if not is_valid:
        reason = f"expected a build record whose artifact has a SHA-256 and the name {path.name!r}"
        raise IntegrityError(f"Invalid install manifest {manifest_path}", reason, "Delete that file and run again.")
    return {"path": str(path), "build": build, "variants": document.get("variants", []), "is_intact": is_intact}


def _is_unmanaged(path: Path, build: BuildRecord) -> bool:
    if path.is_symlink() or not path.is_file():
        return os.path.lexists(path)
    manifest = _read_manifest(path)
    builds = [build, manifest["build"]] if manifest else [build]
    return file_digest(path) not in (known["artifact"]["sha256"] for known in builds)


def _get_manifest_path(path: Path) -> Path:
    return path.with_name(f".{path.name}{_MANIFEST_SUFFIX}")


def _read_stat(path: Path) -> list[int]:
    if not path.exists():
        return []
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_mode]
