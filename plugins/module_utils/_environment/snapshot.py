"""A hard-linked copy of an environment, or of the directories that a change can affect."""

import contextlib
import errno
import filecmp
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple, Optional

from .._common.files import copy_permissions
from .._common.ownership import list_mount_points
from .prefix import EXCLUDED_DIRECTORIES, to_filesystem_name

MAX_PRIVATE_COPY_BYTES = 16 << 20  # a larger file stays a hard link even if something may write into it
_LINK_SCRIPT = re.compile(r"bin/\..*link\.sh")
# Another user's file, a file system without hard links, or a file that has the most that it allows.
_CANNOT_LINK = (errno.EPERM, errno.EACCES, errno.EOPNOTSUPP, errno.EMLINK)

# Directories relative to the prefix, without their subdirectories. None means the whole prefix.
Directories = Optional[list[str]]


class Difference(NamedTuple):
    """How a prefix differs from a snapshot. A replaced file is in both `extra` and `missing`."""

    extra: list[str]  # files of the prefix that the snapshot does not have
    missing: list[str]  # files of the snapshot that the prefix does not have
    directories: list[str]  # directories of the snapshot that the prefix does not have


def get_installed_path(path: str, site_packages: str) -> str:
    """Return the path, relative to the prefix, at which a package's member `path` is installed."""
    top, _slash, rest = path.partition("/")
    headers = f"include/{os.path.basename(os.path.dirname(site_packages))}"
    directory = {"site-packages": site_packages, "python-scripts": "bin", "python-headers": headers}.get(top)
    return to_filesystem_name(f"{directory}/{rest}" if directory else path)


def list_affected_directories(root: Path, paths: Collection[str]) -> Directories:
    """Return the directories in which linking or unlinking the files `paths` can write."""
    if any(map(_LINK_SCRIPT.fullmatch, paths)):  # it may write anywhere
        return None
    bytecode = {os.path.join(os.path.dirname(path), "__pycache__", "*") for path in paths}
    directories = list_parents(bytecode) | {"bin", "conda-meta"}
    return None if any((root / directory).is_symlink() for directory in directories) else sorted(directories)


def scan_tree(root: Path, scope: Directories = None) -> dict[str, os.stat_result]:
    """Return the entries below `root`, parents first, except mounts and EXCLUDED_DIRECTORIES."""
    within = None if scope is None else set(scope)
    excluded = EXCLUDED_DIRECTORIES | {str(path.relative_to(root)) for path in list_mount_points(root)}
    entries = {}
    device = root.stat().st_dev
    pending = [""]
    while pending:
        directory = pending.pop()
        for entry in os.scandir(f"{root}/{directory}"):
            name = directory + entry.name
            if name in excluded:  # before the stat, which hangs or fails on a stale mount
                continue
            status = entry.stat(follow_symlinks=False)
            is_directory = stat.S_ISDIR(status.st_mode)
            if is_directory and within is not None and name not in within:
                continue
            entries[name] = status
            if is_directory and status.st_dev == device and os.access(entry.path, os.R_OK):
                pending.append(f"{name}/")
    return entries


def list_files(root: Path) -> list[str]:
    """Return the names in `scan_tree(root)` that are not directories."""
    return [name for name, status in scan_tree(root).items() if not stat.S_ISDIR(status.st_mode)]


def create_snapshot(root: Path, snapshot: Path, scope: Directories) -> None:
    snapshot.mkdir(0o700)  # or it would keep exposing files whose directory a user makes private later
    copy_permissions(str(root), str(snapshot), 0o700)
    source, copy = f"{root}/", f"{snapshot}/"  # for this many files, str is much faster than Path
    for name, status in scan_tree(root, scope).items():
        if stat.S_ISDIR(status.st_mode):
            copy_directory(source + name, copy + name)
        elif name == "conda-meta/history":  # the one file that tools append to
            copy_file(source + name, copy + name)
        else:
            link_file(source + name, copy + name)


def compare_trees(root: Path, snapshot: Path, scope: Directories = None) -> Difference:
    before, after = scan_tree(snapshot), scan_tree(root, scope)

    def is_unchanged(name: str) -> bool:
        old, new = before[name], after[name]
        if stat.S_IFMT(old.st_mode) != stat.S_IFMT(new.st_mode):
            return False
        if os.path.samestat(old, new) or stat.S_ISDIR(old.st_mode):
            return True
        if (old.st_mode, old.st_size, old.st_mtime_ns) != (new.st_mode, new.st_size, new.st_mtime_ns):
            return False
        if stat.S_ISLNK(old.st_mode):  # the snapshot has a copy of a file that could not be hard-linked
            return os.readlink(snapshot / name) == os.readlink(root / name)
        return filecmp.cmp(snapshot / name, root / name, shallow=False)

    unchanged = set(filter(is_unchanged, before.keys() & after.keys()))
    return Difference(
        extra=[name for name, status in after.items() if name not in unchanged and not stat.S_ISDIR(status.st_mode)],
        missing=[name for name, status in before.items() if name not in unchanged and not stat.S_ISDIR(status.st_mode)],
        directories=[name for name, status in before.items() if name not in unchanged and stat.S_ISDIR(status.st_mode)],
    )


def link_files(source: Path, target: Path, names: Iterable[str]) -> None:
    """Hard-link each of `names` from `source` into `target`, unless it exists there. Directories are copied empty."""
    names = set(names)
    for name in sorted(names | list_parents(names)):
        old, new = f"{source}/{name}", f"{target}/{name}"
        if not os.path.lexists(new) and os.path.isdir(os.path.dirname(new)):
            (copy_directory if stat.S_ISDIR(os.lstat(old).st_mode) else link_file)(old, new)


def copy_directory(source: str, target: str) -> None:
    """Create `target`, unless it exists, with the owner, group and mode of `source`, but writable by its owner."""
    with contextlib.suppress(FileExistsError):
        os.mkdir(target, 0o700)
        copy_permissions(source, target, stat.S_IMODE(os.stat(source).st_mode) | stat.S_IRWXU)


def remove_empty_directories(root: Path, names: Iterable[str]) -> None:
    """Remove each of `names` and of their parents below `root` that is an empty directory."""
    names = set(names)
    for name in sorted(names | list_parents(names), reverse=True):
        with contextlib.suppress(OSError):
            os.rmdir(f"{root}/{name}")


def list_parents(names: Iterable[str]) -> set[str]:
    directories = {Path(directory) for directory in set(map(os.path.dirname, names))}
    return {str(parent) for directory in directories for parent in (directory, *directory.parents)} - {"."}


def link_file(source: str, target: str) -> None:
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError as error:
        if error.errno not in _CANNOT_LINK:
            raise
        copy_file(source, target)


def copy_file(source: str, target: str) -> None:
    shutil.copy2(source, target, follow_symlinks=False)
    if not os.path.islink(target):
        copy_permissions(source, target, os.stat(source).st_mode & 0o777)
