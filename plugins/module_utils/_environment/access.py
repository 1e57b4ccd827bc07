"""The options `owner`, `group` and `mode`, which restrict an environment at its top directory."""

import os
import stat
from pathlib import Path

from .._common.errors import ParameterError
from .schema import Access


def describe_access_changes(path: Path, access: Access) -> list[str]:
    """Return a line of the diff for each item of `access` that the directory `path` does not have."""
    if not any(value is not None for value in access.values()):
        return []
    (uid, gid), mode = resolve_ids(access), access["mode"]
    status = path.stat() if path.is_dir() else None
    desired = (
        (f"owner: {access['owner']}", uid, status and status.st_uid),
        (f"group: {access['group']}", gid, status and status.st_gid),
        (f"mode: {mode or 0:04o}", -1 if mode is None else mode, status and stat.S_IMODE(status.st_mode)),
    )
    return [line for line, value, actual in desired if value not in (-1, actual)]


def apply_access(path: Path, access: Access) -> None:
    if describe_access_changes(path, access):
        os.chown(path, *resolve_ids(access))
        if access["mode"] is not None:
            path.chmod(access["mode"])


def read_access(path: Path) -> Access:
    """Return what gives others than this user write access to the directory `path`."""
    status = path.stat()
    if status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_ISGID):
        return Access(owner=None, group=None, mode=None)
    return Access(owner=str(status.st_uid), group=str(status.st_gid), mode=stat.S_IMODE(status.st_mode))


def grant_write_access(root: Path, access: Access) -> None:
    """Let the owner, and the group if `mode` says so, add packages: that takes write access to each directory."""
    mode, group_mask = access["mode"], stat.S_IWGRP | stat.S_ISGID
    if access["owner"] is None and access["group"] is None and mode is None:
        return

    def get_mode(status: os.stat_result, mask: int) -> int:
        return stat.S_IMODE(status.st_mode if mode is None else status.st_mode & ~mask | mode & mask)

    ids, device, owners = resolve_ids(access), root.stat().st_dev, (root.stat().st_uid, os.geteuid())
    for path, directories, _files, descriptor in os.fwalk(root):
        status = os.fstat(descriptor)
        if path != str(root) and (status.st_dev != device or status.st_uid not in owners or not status.st_mode & 0o001):
            # A mount, or a directory that is a user's or private.
            directories.clear()
        else:
            os.fchown(descriptor, *ids)
            os.fchmod(descriptor, get_mode(status, group_mask))
    history = root / "conda-meta/history"  # conda takes an environment for read-only unless it can write this file
    if history.is_file() and not history.is_symlink():
        os.chown(history, *ids)
        history.chmod(get_mode(history.stat(), stat.S_IWGRP))


def resolve_ids(access: Access) -> tuple[int, int]:
    """Return the arguments of `os.chown`."""
    import grp
    import pwd

    ids = []
    for option, value, look_up in (("owner", access["owner"], pwd.getpwnam), ("group", access["group"], grp.getgrnam)):
        try:
            ids.append(-1 if value is None else int(value) if value.isdigit() else int(look_up(value)[2]))
        except KeyError as error:
            raise ParameterError(option, value, "a name that exists on the host", "Create it first.") from error
    return ids[0], ids[1]
