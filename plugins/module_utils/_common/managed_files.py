"""Files that the collection writes whole, such as settings and reports.

A hidden file beside each holds the SHA-256 of what was written. A file with any other content is a user's, so it is
moved to a backup before it is replaced or removed.
"""

import os
import stat
from pathlib import Path
from typing import Optional

from .changes import Changes, read_exact_text
from .files import copy_permissions, file_digest, read_document, write_document, write_text
from .ownership import get_backup_path
from .secrets import strip_credentials

FORMAT = 1
PRIVATE = 0o600


def get_digest_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.gpufleet-sha256")


def is_managed(path: Path) -> bool:
    """Return whether `path` is exactly as `write_managed` left it."""
    is_regular = path.is_file() and not path.is_symlink()
    return is_regular and read_document(get_digest_path(path), FORMAT) == {"sha256": file_digest(path)}


def write_managed(path: Path, text: str, changes: Changes, mode: Optional[int] = None) -> bool:
    """Give `path` this content, and return whether the content changes.

    `mode` is as for `write_text`. With `PRIVATE`, the diff omits the content too.
    """
    if path.is_file() and read_exact_text(path) == text:
        if mode == PRIVATE:
            _make_private(path, changes)
        return False
    if not os.path.lexists(path) or is_managed(path):
        changes.write(path, text, mode, secret=mode == PRIVATE)
    else:
        changes.record(str(path), "old content", "new content")
        backup_path = move_to_backup(path, changes)
        if not changes.check_mode:
            _replace_unmanaged(path, text, mode, backup_path)
    if not changes.check_mode:
        write_document(get_digest_path(path), FORMAT, {"sha256": file_digest(path)}, mode=mode)
    return True


def remove_managed(path: Path, changes: Changes) -> None:
    if not os.path.lexists(path):
        return
    changes.record(str(path), "present", None)
    if not is_managed(path):
        move_to_backup(path, changes)
    if not changes.check_mode:
        path.unlink(missing_ok=True)
        get_digest_path(path).unlink(missing_ok=True)


def move_to_backup(path: Path, changes: Changes) -> Path:
    backup_path = get_backup_path(path)
    changes.record(str(backup_path), None, f"backup of {path.name}")
    changes.backups[str(path)] = str(backup_path)
    if not changes.check_mode:
        path.rename(backup_path)
    return backup_path


def describe_backups(changes: Changes) -> list[str]:
    """Return a warning for each file that was moved to a backup."""
    verb = "would be" if changes.check_mode else "was"
    return [
        f"{path} has content that gpufleet.stack has no record of, so it {verb} moved to {backup_path}."
        for path, backup_path in changes.backups.items()
    ]


def _replace_unmanaged(path: Path, text: str, mode: Optional[int], backup_path: Path) -> None:
    if backup_path.is_symlink() or not backup_path.is_file():
        write_text(path, text, mode)
        return
    write_text(path, text, PRIVATE)
    copy_permissions(str(backup_path), str(path), mode)
    old_text = read_exact_text(backup_path)
    if strip_credentials(old_text) != old_text:  # release 0.1.0 left some credentials world-readable
        _make_private(backup_path, Changes(check_mode=False))


def _make_private(path: Path, changes: Changes) -> None:
    mode = stat.S_IMODE(path.stat().st_mode)
    if mode & 0o077:
        changes.record(f"mode of {path}", f"{mode:04o}", f"{mode & 0o700:04o}")
        if not changes.check_mode:
            path.chmod(mode & 0o700)
