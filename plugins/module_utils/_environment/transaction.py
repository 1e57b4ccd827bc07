"""Change an environment in place, atomically.

Before the change, every file that it can affect is hard-linked into a snapshot inside the prefix. Conda and pip replace
files and never edit them, so the snapshot preserves the old content at no cost in space. On commit, each file that the
change displaced gets a backup unless it was managed and unmodified. On failure, the snapshot is restored. The snapshot
of a verified environment is complete, and is stored for rollback.
"""

import contextlib
import os
from collections.abc import Collection, Container, Iterable, Iterator
from pathlib import Path

from .._common.errors import ConflictError, StackError
from .._common.files import lock_file, write_text
from .._common.ownership import is_mount_point, join_inside, remove_tree
from .backup import create_backups, select_user_files
from .journal import Journal
from .manifest import get_bytecode_source, list_conflicts
from .prefix import SNAPSHOTS_DIRECTORY, STATE_MARKER, WORK_DIRECTORY, Prefix
from .schema import Backups
from .snapshot import Directories, compare_trees, remove_empty_directories


class Transaction:
    def __init__(self, prefix: Prefix) -> None:
        self.prefix = prefix
        self._work_directory = prefix.path / WORK_DIRECTORY
        self._journal = journal = Journal(prefix)
        self._snapshot = journal.snapshot
        self.temp_directory = journal.temp_directory
        self.lock_descriptor = -1  # child processes inherit it, so they block the next run if this one is killed
        self.recovered = False
        self.backups: Backups = {}
        self._discarded: set[str] = set()
        self._forced: set[str] = set()

    @contextlib.contextmanager
    def acquire_lock(self) -> Iterator["Transaction"]:
        """Wait for the environment's lock, and undo an interrupted transaction."""
        created = not self.prefix.path.exists()
        _validate_directories(self._work_directory, self._snapshot)
        try:
            with lock_file(self._work_directory / "lock") as self.lock_descriptor:
                try:
                    if self._journal.load():
                        self.backups.update(self._journal.undo(after_crash=True))
                        self.recovered = True
                    self._clean_up()
                    yield self
                finally:
                    if not self.prefix.has_journal():
                        self._clean_up()
                        (self._work_directory / "lock").unlink()
        finally:  # after closing the lock, since NFS renames an open file instead of deleting it
            with contextlib.suppress(OSError):  # not empty if the next run has started, or the environment exists
                self._work_directory.rmdir()
                if created:
                    self.prefix.path.rmdir()

    @contextlib.contextmanager
    def atomic(self, site_packages: str, scope: Directories = None) -> Iterator[None]:
        """Undo the block's changes if it raises. It must write only in the directories of `scope`."""
        _validate_directories(self.prefix.meta)
        if state_id := self.prefix.read_state_id():
            _validate_directories(self.get_snapshot(state_id).path.parent)
            scope = None
        self._journal.begin(site_packages, scope)
        try:
            self.temp_directory.mkdir(exist_ok=True)
            (self.prefix.meta / STATE_MARKER).unlink(missing_ok=True)
            yield
            displaced = set(compare_trees(self.prefix.path, self._snapshot, scope).missing) - self._discarded
            user_files = select_user_files(Prefix(self._snapshot), displaced, self._forced)
            self.backups.update(create_backups(self.prefix, self._snapshot, user_files))
        except BaseException as error:
            self.backups.update(self._journal.undo(after_crash=False))
            if self.backups and isinstance(error, StackError):
                reason = f"{error.reason}\nFiles modified meanwhile have backups: {', '.join(self.backups.values())}"
                raise StackError(
                    error.summary, reason, error.next_step, **error.details, backups=self.backups
                ) from error
            raise
        self._journal.commit()

    def add_to_journal(self, paths: Iterable[str]) -> list[str]:
        """Validate and journal files that are about to be written or deleted. Return their resolved names."""
        return self._journal.add_paths(paths)

    def delete(self, paths: Iterable[str]) -> None:
        """Delete files with their bytecode, then the directories that this leaves empty."""
        names = self.add_to_journal(paths)
        sources = {name for name in names if name.endswith(".py")}
        bytecode = [
            str(path.relative_to(self.prefix.path))
            for directory in {os.path.dirname(name) for name in sources}
            for pattern in ("*.pyc", "__pycache__/*.pyc")
            for path in (self.prefix.path / directory).glob(pattern)
        ]
        names += self._journal.boundary.filter_names(name for name in bytecode if get_bytecode_source(name) in sources)
        for name in names:
            with contextlib.suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
                os.unlink(f"{self.prefix.path}/{name}")
        remove_empty_directories(self.prefix.path, names)

    def discard(self, paths: Collection[str]) -> None:
        """Delete, without a backup, files that the caller knows to be managed although no record lists them."""
        self._discarded.update(paths)
        self.delete(paths)

    def force_backup(self, paths: Iterable[str]) -> None:
        """If the change displaces one of `paths`, back it up even if it is unmodified."""
        self._forced.update(paths)

    def remove_conflicts(self, incoming: Collection[str]) -> None:
        """Journal the files `incoming`, and delete the files that conflict with them."""
        self.add_to_journal(incoming)
        self.delete(list_conflicts(self.prefix, incoming))

    def rewrite(self, name: str, text: str) -> None:
        """Replace the file `name` without a backup. `text` must include the user's part of the old content."""
        self._discarded.update(self.add_to_journal([name]))
        write_text(self.prefix.path / name, text)

    def get_snapshot(self, state_id: str) -> Prefix:
        origin = f"{self.prefix.meta / STATE_MARKER} or the host's history"
        return Prefix(join_inside(self.prefix.path / SNAPSHOTS_DIRECTORY, state_id, origin))

    def prune_snapshots(self, retained_ids: Container[str]) -> None:
        for snapshot in self.prefix.list_snapshots():
            if snapshot.name not in retained_ids:
                self._delete_snapshot(snapshot)
        remove_empty_directories(self.prefix.path, [SNAPSHOTS_DIRECTORY])

    def _delete_snapshot(self, snapshot: Path) -> None:
        """Rename it first, so that a crash cannot leave half a snapshot under its name."""
        _validate_directories(snapshot.parent)
        remove_tree(self.temp_directory)
        snapshot.rename(self.temp_directory)

    def _clean_up(self) -> None:
        state_id = Prefix(self._snapshot).read_state_id()
        if state_id and state_id != self.prefix.read_state_id():  # the transaction committed
            snapshot = self.get_snapshot(state_id).path
            if snapshot.exists():
                self._delete_snapshot(snapshot)
            snapshot.parent.mkdir(exist_ok=True)
            self._snapshot.rename(snapshot)
        for directory in (self._snapshot, self.temp_directory):
            with contextlib.suppress(OSError):  # NFS cannot delete an open file; the next run tries again
                remove_tree(directory)
        for path in self._work_directory.iterdir():
            if path.is_file() and not path.name.startswith(("lock", ".nfs")):
                path.unlink()


def _validate_directories(*directories: Path) -> None:
    for directory in directories:
        if directory.is_symlink() or is_mount_point(directory):
            reason = "it is a symlink or a mount point, and must be a directory of the environment"
            raise ConflictError(f"Cannot write to {directory}", reason, "Replace it with a directory, or unmount it.")
