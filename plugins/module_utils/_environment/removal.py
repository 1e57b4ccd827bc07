"""`state: absent`: delete an environment's managed, unmodified files, and preserve everything else."""

import contextlib
import os
import stat
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from .._common.errors import ConflictError
from .._common.ownership import get_backup_path, is_mount_point, list_mount_points
from .._common.protocol import ModuleCall, Result
from .._generations.layout import Generations
from .._generations.removal import dissolve_generations, has_saved_files, validate_removal
from . import locate
from .backup import create_backups, plan_backups
from .inspection import list_packages, reject_generation
from .manifest import FileManifest, list_manually_installed_files
from .prefix import BACKUP_DIRECTORY, SNAPSHOTS_DIRECTORY, WORK_DIRECTORY, Prefix
from .schema import EnvironmentLocation
from .snapshot import list_parents, remove_empty_directories, scan_tree
from .transaction import Transaction


class _Removal(NamedTuple):
    disposable: list[str]
    directories: list[str]
    preserved: list[str]
    # With a mount, or in a read-only parent, the prefix cannot be renamed, and `preserved` stays in it.
    is_in_place: bool


def remove_environment(call: ModuleCall[EnvironmentLocation], keeps_added_packages: bool = False) -> Result:
    prefix = locate.find_prefix(call.params)
    reject_generation(prefix)
    retained = list_manually_installed_files(prefix) if keeps_added_packages else set()
    result = {"prefix": str(prefix.public_path), "removed": [], "changed": False, "backups": {}, "preserved": []}
    generations, has_backups = Generations(prefix), False
    if generations.exists():
        if prefix.meta.is_dir():
            _validate_removal(prefix)
        validate_removal(generations.load())
        result["changed"], has_backups = True, has_saved_files(generations)
        if not call.check_mode:
            dissolve_generations(generations)
            prefix = Prefix(prefix.public_path)
    if not prefix.path.exists() or (prefix.path.is_dir() and not set(os.listdir(prefix.path)) - {"lost+found"}):
        return result
    _validate_removal(prefix)
    pip_labels = [f"{name} {package['version']} pip" for name, package in list_packages(prefix)["pip"].items()]
    result["removed"] = prefix.list_dists() + pip_labels
    if call.check_mode:
        removal = _plan_removal(prefix, retained)
        preserved = sorted({*removal.preserved, *[BACKUP_DIRECTORY] * has_backups})
        return {**result, **_describe_removal(prefix, removal._replace(preserved=preserved))}
    # The work directory is deleted last, so the next run completes an interrupted removal.
    with Transaction(prefix).acquire_lock() as transaction:
        removal = _plan_removal(prefix, retained)
        result.update(_describe_removal(prefix, removal))
        transaction.prune_snapshots(())
        _delete_files(prefix, removal)
    if not removal.is_in_place and removal.preserved:
        prefix.path.rename(get_backup_path(prefix.path))
    elif not removal.is_in_place:
        prefix.path.rmdir()
    locate.set_registered(prefix, present=False)
    return result


def remove_base(prefix: Prefix, disposable: Collection[str], retained: Collection[str], check_mode: bool) -> Result:
    """Remove a base in place, since its `envs` must keep their paths.

    The files `disposable` go although no record lists them, and the files `retained` stay although one does.
    """
    with contextlib.nullcontext() if check_mode else Transaction(prefix).acquire_lock() as transaction:
        planned = _plan_removal(prefix, retained)
        unlisted = [name for name in planned.preserved if name in disposable]
        preserved = [name for name in planned.preserved if name not in disposable]
        removal = _Removal(planned.disposable + unlisted, planned.directories, preserved, is_in_place=True)
        result = _describe_removal(prefix, removal)
        if transaction:
            transaction.prune_snapshots(())
            _delete_files(prefix, removal)
    if not check_mode:
        remove_empty_directories(prefix.path, [BACKUP_DIRECTORY])
        with contextlib.suppress(OSError):
            prefix.path.rmdir()
        locate.set_registered(prefix, present=False)
    return result


def _validate_removal(prefix: Prefix) -> None:
    summary = f"Cannot remove {prefix.public_path}"
    if not any((prefix.path / name).exists() for name in ("conda-meta/history", WORK_DIRECTORY, BACKUP_DIRECTORY)):
        raise ConflictError(summary, "it is not a conda environment", "Check the prefix, or use the file module.")
    if locate.is_base(prefix) or prefix.path.resolve() in (Path.home(), *Path.home().parents):
        raise ConflictError(
            summary, "it is a base installation or a home directory", "Use the file module if you mean to remove it."
        )
    if prefix.path.is_symlink() or prefix.is_frozen():
        raise ConflictError(
            summary, "it is a symlink, or marked as frozen", "Name its real path, or delete conda-meta/frozen."
        )


def _plan_removal(prefix: Prefix, retained: Collection[str]) -> _Removal:
    """The files `retained` are preserved like a user's, although a record lists them."""
    manifest, entries, is_mounted = FileManifest(prefix), scan_tree(prefix.path), is_mount_point(prefix.path)
    mount_points = [str(path.relative_to(prefix.path)) for path in list_mount_points(prefix.path)]
    disposable: list[str] = []
    directories, preserved = [], list(mount_points)
    for name, status in entries.items():
        if name == "lost+found" and is_mounted:
            continue
        if not stat.S_ISDIR(status.st_mode):
            (disposable if name not in retained and manifest.is_disposable(name) else preserved).append(name)
        elif status.st_dev == prefix.path.stat().st_dev and os.access(prefix.path / name, os.R_OK):
            directories.append(name)
        else:
            preserved.append(name)
    snapshots = {str(path.relative_to(prefix.path)) for path in prefix.list_snapshots()}
    candidates = [*prefix.path.iterdir(), *prefix.path.glob(f"{SNAPSHOTS_DIRECTORY}/*")]
    excluded = {str(path.relative_to(prefix.path)) for path in candidates}
    for name in excluded - entries.keys() - snapshots - {SNAPSHOTS_DIRECTORY, WORK_DIRECTORY, *mount_points}:
        (directories if _is_empty_directory(prefix.path / name) else preserved).append(name)
    is_in_place = is_mounted or bool(mount_points) or not os.access(prefix.path.parent, os.W_OK)
    return _Removal(disposable, directories, sorted(preserved), is_in_place)


def _describe_removal(prefix: Prefix, removal: _Removal) -> Result:
    names = _collapse_directories(removal)
    if not removal.is_in_place:
        destination = get_backup_path(prefix.public_path)
        return {"changed": True, "backups": {str(prefix.public_path / name): str(destination / name) for name in names}}
    backups = plan_backups(prefix, _list_metadata_files(removal))
    preserved = [str(prefix.public_path / name) for name in names if str(prefix.path / name) not in backups]
    return {"changed": bool(removal.disposable), "backups": backups, "preserved": preserved}


def _delete_files(prefix: Prefix, removal: _Removal) -> None:
    moved = _list_metadata_files(removal) if removal.is_in_place else []  # conda-meta would make it an environment
    create_backups(prefix, prefix.path, moved)
    # Records go last: after a crash, they must still identify the remaining files.
    for name in sorted(removal.disposable + moved, key=lambda name: (name.startswith("conda-meta/"), "-info/" in name)):
        (prefix.path / name).unlink()
    remove_empty_directories(prefix.path, removal.directories)
    if removal.is_in_place and removal.preserved:
        (prefix.path / BACKUP_DIRECTORY).mkdir(exist_ok=True)  # marks it as a former environment


def _list_metadata_files(removal: _Removal) -> list[str]:
    return [name for name in removal.preserved if os.path.dirname(name) == "conda-meta"]


def _collapse_directories(removal: _Removal) -> list[str]:
    """Return `removal.preserved`. A directory with over 20 such files, and no other, is named instead of them."""
    managed = {Path(), *map(Path, list_parents(removal.disposable))}
    groups: dict[Path, list[str]] = {}
    for name in removal.preserved:
        top = next((parent for parent in reversed(Path(name).parents) if parent not in managed), Path(name))
        groups.setdefault(top, []).append(name)
    return [name for top, names in groups.items() for name in (names if len(names) <= 20 else [str(top)])]


def _is_empty_directory(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink() and not os.listdir(path)
