"""File operations that stay inside their root, never cross a mount, and never destroy an unmanaged file."""

import contextlib
import enum
import functools
import itertools
import os
import re
from pathlib import Path

from .errors import IntegrityError

_NETWORK_FILE_SYSTEMS = re.compile(
    rb"nfs4?|cifs|smb3|lustre|gpfs|beegfs|ceph|wekafs|panfs|afs|gfs2|ocfs2|9p|virtiofs|fuse(?!blk|\.fuse-overlayfs|\.mergerfs).*"
)


class FileSystem(enum.Enum):
    LOCAL = enum.auto()
    BIND_MOUNT = enum.auto()  # containers may share it
    NETWORK = enum.auto()


def list_mount_points(root: Path) -> list[Path]:
    """Return the mount points below the directory `root`, spelled with `root` as their prefix.

    The kernel's table is read because a bind mount has the same `st_dev` as its parent.
    """
    real_root = root.resolve()
    paths = parse_mount_points(Path("/proc/self/mountinfo").read_bytes())
    return sorted(root / path.relative_to(real_root) for path in paths if real_root in path.parents)


def parse_mount_points(mountinfo: bytes) -> set[Path]:
    return {_decode_path(line.split(b" ")[4]) for line in mountinfo.split(b"\n")[:-1]}


@functools.cache
def get_file_system(path: Path) -> FileSystem:
    """Classify the mount that contains `path`, which need not exist."""
    lines = (line.split(b" ") for line in Path("/proc/self/mountinfo").read_bytes().split(b"\n")[:-1])
    mounts, real_path = {_decode_path(fields[4]): fields for fields in lines}, path.resolve()
    fields = next(
        (mounts[item] for item in (real_path, *real_path.parents) if item in mounts), None
    )  # none in a chroot
    name = fields[fields.index(b"-") + 1] if fields else b""
    if _NETWORK_FILE_SYSTEMS.fullmatch(name):
        return FileSystem.NETWORK
    return FileSystem.BIND_MOUNT if fields and fields[3] != b"/" and name != b"btrfs" else FileSystem.LOCAL


def _decode_path(field: bytes) -> Path:
    return Path(os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), field)))


def is_mount_point(path: Path) -> bool:
    """Unlike `os.path.ismount`, detect a bind mount within one file system too."""
    return path in list_mount_points(path.parent)


def remove_tree(root: Path) -> list[Path]:
    """Delete `root`, if it exists, without following symlinks. Return the mount points that were left in place.

    If `root` is itself a mount point, nothing is deleted.
    """
    if not os.path.lexists(root):
        return []
    mount_points = [path for path in list_mount_points(root.parent) if path.is_relative_to(root)]
    if root.is_dir() and not root.is_symlink():
        _remove_directory(root, mount_points)
    elif not mount_points:
        root.unlink()
    return mount_points


def _remove_directory(directory: Path, mount_points: list[Path]) -> None:
    if directory in mount_points:
        return
    if not os.access(directory, os.R_OK | os.W_OK | os.X_OK):  # Bazel and Go make their outputs read-only
        with contextlib.suppress(PermissionError):
            directory.chmod(0o700)
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        for entry in list(os.scandir(descriptor)):
            if entry.is_dir(follow_symlinks=False):
                _remove_directory(directory / entry.name, mount_points)
            elif not mount_points or directory / entry.name not in mount_points:
                os.unlink(entry.name, dir_fd=descriptor)
    finally:
        os.close(descriptor)
    if not any(directory in path.parents for path in mount_points):
        directory.rmdir()


def join_inside(root: Path, relative_path: str, source: str) -> Path:
    """Return `root / relative_path`, rejecting a path that is absolute, contains `..` or leaves `root` via a symlink.

    The last component may be a symlink: the caller must replace or delete it, and not write through it.
    `source` names the file or record that supplied `relative_path`, for the error message.
    """
    path = Path(relative_path)
    is_malformed = path.is_absolute() or ".." in path.parts or not path.parts or "\0" in relative_path
    if is_malformed or not Path(os.path.realpath((root / path).parent)).is_relative_to(os.path.realpath(root)):
        raise IntegrityError(
            f"Invalid path {relative_path!r} in {source}",
            f"expected a relative path inside {root}",
            f"Restore {source} from a trusted copy, or delete it.",
        )
    return root / path


def get_backup_path(path: Path) -> Path:
    """Return an unused name beside `path`, to which an unmanaged file can be moved."""
    suffixes = itertools.chain([""], (f".{number}" for number in itertools.count(2)))
    candidates = (path.with_name(f"{path.name}.gpufleet-backup{suffix}") for suffix in suffixes)
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))
