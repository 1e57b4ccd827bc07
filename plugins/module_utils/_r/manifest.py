"""The file that marks an R package as managed. It is inside the package, so a reinstallation by a user removes it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Optional

from .._common.files import data_digest, file_digest, read_document, write_document
from .._common.ownership import list_mount_points

NAME = "gpufleet-manifest.json"
FORMAT = 1


def write_manifest(package_directory: Path, linked_versions: Mapping[str, str]) -> None:
    manifest = {"digest": _compute_digest(package_directory), "linked_versions": linked_versions}
    write_document(package_directory / NAME, FORMAT, manifest)


def read_linked_versions(package_directory: Path) -> Optional[dict[str, str]]:
    manifest = read_document(package_directory / NAME, FORMAT)
    return manifest["linked_versions"] if manifest else None


def is_unmodified(package_directory: Path) -> bool:
    """Return whether the directory holds exactly the files that this collection installed."""
    if package_directory.is_symlink() or not package_directory.is_dir() or list_mount_points(package_directory):
        return False
    manifest = read_document(package_directory / NAME, FORMAT)
    return manifest is not None and manifest["digest"] == _compute_digest(package_directory)


def _compute_digest(directory: Path) -> str:
    paths = (path for path in directory.rglob("*") if path.is_file() and not path.is_symlink())
    return data_digest({str(path.relative_to(directory)): file_digest(path) for path in paths if path.name != NAME})
