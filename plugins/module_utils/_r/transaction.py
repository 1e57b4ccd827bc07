"""Replace packages in an R library, so that a failure or a kill restores the previous versions.

R builds a package in place, since paths get compiled into it. The previous version waits in `.gpufleet/pending`.
"""

import contextlib
import errno
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from .._common.errors import ConflictError
from .._common.files import lock_file
from .._common.ownership import get_backup_path, remove_tree
from .manifest import is_unmodified

_R_LOCK_PREFIX = "00LOCK-"


class Transaction:
    def __init__(self, library: Path) -> None:
        self.library = library
        self.warnings: list[str] = []
        self.rolled_back: list[str] = []
        self._state_directory = library / ".gpufleet"
        self._pending = self._state_directory / "pending"  # an empty file stands for a package that was absent
        self._committed = self._state_directory / "committed"
        self.temp_directory = self._state_directory / "tmp"

    def list_pending(self) -> dict[str, Path]:
        """Return the previous version's path for each package of an unfinished transaction."""
        return {path.name: path for path in self._pending.glob("*")}

    def list_r_locks(self) -> dict[str, Path]:
        """Return the same for each lock directory of `R CMD INSTALL`. The path need not exist."""
        locks = {path.name.removeprefix(_R_LOCK_PREFIX): path for path in self.library.glob(f"{_R_LOCK_PREFIX}*")}
        return {name: path / name for name, path in locks.items()}

    @contextlib.contextmanager
    def open(self) -> Iterator[int]:
        """Lock the library and roll back a killed transaction. Commit on success, and roll back on an exception.

        Yields the lock's descriptor, which a child process must inherit to exclude a rerun if it outlives this one.
        """
        with lock_file(self._state_directory / "lock") as descriptor:
            self._roll_back()
            self.temp_directory.mkdir(0o700)
            try:
                yield descriptor
                self.commit()
            finally:
                self._roll_back()
                (self._state_directory / "lock").unlink()
                with contextlib.suppress(OSError):  # it holds backups
                    self._state_directory.rmdir()

    def save_previous_version(self, name: str) -> None:
        self.recover_r_lock(name)
        self._pending.mkdir(exist_ok=True)
        if os.path.lexists(self.library / name):
            self._move(self.library / name, self._pending / name)
        else:
            (self._pending / name).touch()

    def commit(self) -> None:
        if self._pending.exists():
            self._pending.rename(self._committed)
            self._discard_committed()

    def recover_r_lock(self, name: str) -> None:
        """Restore the version that a killed `R CMD INSTALL` left in its lock directory."""
        lock_directory = self.library / f"{_R_LOCK_PREFIX}{name}"
        if lock_directory.exists():
            _require_no_installer(name, lock_directory)
            if (lock_directory / name / "DESCRIPTION").exists():
                self._discard(self.library / name)
                (lock_directory / name).rename(self.library / name)
            remove_tree(lock_directory)
            self.rolled_back.append(name)

    def _roll_back(self) -> None:
        for name, previous in self.list_pending().items():
            remove_tree(self.library / f"{_R_LOCK_PREFIX}{name}")
            self._discard(self.library / name)
            if _is_empty(previous):
                remove_tree(previous)
            else:
                previous.rename(self.library / name)
            self.rolled_back.append(name)
        self._discard_committed()
        remove_tree(self._pending)
        remove_tree(self.temp_directory)

    def _discard_committed(self) -> None:
        for previous in list(self._committed.glob("*")):
            self._discard(previous)
        remove_tree(self._committed)

    def _discard(self, path: Path) -> None:
        """Delete a managed, unmodified package, and move any other to the backups. Either way it vanishes at once."""
        if not os.path.lexists(path):
            return
        if _is_empty(path) or is_unmodified(path):
            self.temp_directory.mkdir(0o700, exist_ok=True)
            remove_tree(path.rename(get_backup_path(self.temp_directory / path.name)))
        else:
            backup = path.rename(get_backup_path(self._state_directory / path.name))
            self.warnings.append(f"{self.library / path.name} was unmanaged or modified. It is now at {backup}.")

    def _move(self, source: Path, target: Path) -> None:
        try:
            source.rename(target)
        except OSError as error:
            if error.errno != errno.EXDEV:  # overlayfs cannot rename a directory of an image
                raise
            shutil.copytree(source, self.temp_directory / source.name, symlinks=True).rename(target)
            remove_tree(source)


def _is_empty(path: Path) -> bool:
    return not path.is_symlink() and not (any(path.iterdir()) if path.is_dir() else path.stat().st_size)


def _require_no_installer(name: str, lock_directory: Path) -> None:
    """`R CMD INSTALL` joins its arguments with `nextArg`, and works in the package's source directory."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            command = os.fsdecode((process / "cmdline").read_bytes())
            pattern = rf"(/|nextArg){re.escape(name)}(_|/|\0|$)"
            is_r_install = "\0--args\0nextArg" in command
            if is_r_install and (re.search(pattern, command) or re.search(pattern, os.readlink(process / "cwd"))):
                raise ConflictError(
                    f"Cannot install the R package {name}",
                    f"process {process.name} is installing it and holds {lock_directory}",
                    "Run again when that process has exited.",
                )
