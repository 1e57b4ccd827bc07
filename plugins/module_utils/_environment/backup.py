"""Backups of the users' files that a change displaces. Nothing in this collection deletes a backup."""

import itertools
import os
from collections.abc import Collection, Container, Iterable, Iterator
from pathlib import Path

from .._common.ownership import join_inside
from .boundary import Boundary
from .manifest import FileManifest, get_bytecode_source, list_conflicts
from .prefix import BACKUP_DIRECTORY, Prefix
from .schema import Backups
from .snapshot import copy_directory, link_files


def select_user_files(prefix: Prefix, displaced: Iterable[str], forced: Container[str] = ()) -> list[str]:
    """Return those of the existing files `displaced` that are unmanaged, modified or in `forced`."""
    manifest = FileManifest(prefix)
    return sorted(
        name
        for name in displaced
        if (name in forced and not get_bytecode_source(name)) or not manifest.is_disposable(name)
    )


def predict_backups(
    prefix: Prefix, outgoing: Iterable[str], incoming: Collection[str], forced: Container[str]
) -> Backups:
    """For check mode: return the backups of a transaction that deletes `outgoing` and writes `incoming`."""
    boundary = Boundary(prefix.path)
    boundary.resolve_names(incoming)
    displaced = set(boundary.resolve_names([*outgoing, *list_conflicts(prefix, incoming)]))
    existing = (name for name in displaced if is_file_or_symlink(prefix.path / name))
    return plan_backups(prefix, select_user_files(prefix, existing, forced))


def plan_backups(prefix: Prefix, names: Collection[str]) -> Backups:
    directory = get_unused_directory(prefix.path) if names else prefix.path
    return {str(prefix.path / name): str(directory / name) for name in names}


def create_backups(prefix: Prefix, source: Path, names: Collection[str]) -> Backups:
    """Hard-link the files `names` of `source`, which is the prefix or its snapshot, into a new backup directory."""
    backups = plan_backups(prefix, names)
    if names:
        directory = get_unused_directory(prefix.path)
        for parent in (directory.parent, directory):
            copy_directory(str(prefix.path), str(parent))
        link_files(source, directory, names)
    return backups


def get_unused_directory(root: Path) -> Path:
    """Return the directory for the next backup below `root`."""
    return next(list_unused_directories(root))


def list_unused_directories(root: Path) -> Iterator[Path]:
    candidates = (join_inside(root, f"{BACKUP_DIRECTORY}/{number}", BACKUP_DIRECTORY) for number in itertools.count(1))
    return (path for path in candidates if not os.path.lexists(path))


def is_file_or_symlink(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not path.is_dir())
