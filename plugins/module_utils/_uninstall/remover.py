"""`Remover`, which deletes paths and environments, or predicts that, and records what goes and what stays."""

import contextlib
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from .._common.changes import Changes
from .._common.errors import ConflictError, join_names
from .._common.ownership import list_mount_points, remove_tree
from .._common.protocol import ModuleCall, Result
from .._environment.prefix import Prefix
from .._environment.removal import remove_environment
from .._environment.schema import EnvironmentLocation
from .._generations.layout import Generations
from .._generations.processes import list_processes
from .._r import manifest as r_manifest

UNPROVEN = "no record proves that gpufleet.stack created it"
_BACKUP_REASON = "it is a backup of your files. Delete it when you no longer need them."
_BACKUP_NAME = re.compile(r".*\.gpufleet-backup(\.\d+)?")


class Remover:
    def __init__(self, call: ModuleCall[Any]) -> None:
        self._call = call
        self.changes = Changes(call.check_mode)
        self.removed: list[Path] = []
        self.preserved: dict[Path, str] = {}  # the reason for each path that stays

    def record_removal(self, path: Path) -> None:
        """The diff has one line for all the cached blobs."""
        blob_directory = self._call.cache.root / "blobs"
        if path.parent != blob_directory:
            self.changes.record(str(path), "present", None)
        elif not any(removed.parent == blob_directory for removed in self.removed):
            self.changes.record(f"the cached files in {blob_directory}", "present", None)
        self.removed.append(path)

    def remove_paths(self, paths: Iterable[Path]) -> None:
        """Delete each of the files or directories `paths` that exists. One with a mount point stays whole."""
        for path in dict.fromkeys(filter(os.path.lexists, paths)):
            if mount_points := [item for item in list_mount_points(path.parent) if item.is_relative_to(path)]:
                self.preserved[path] = f"{mount_points[0]} is a mount point"
                continue
            self.record_removal(path)
            if not self.changes.check_mode:
                remove_tree(path)

    def remove_environment(self, prefix: Prefix) -> None:
        """Remove it as `state: absent` does, which would take the R packages and H2O's symlink for a user's files."""
        generations = Generations(prefix)
        roots = {prefix.path, *(generations.get(item).path for item in generations.list_ids())}
        additions = [prefix.public_path / path.relative_to(prefix.path) for path in _list_additions(prefix.path)]
        for path in [] if self.changes.check_mode else [path for root in roots for path in _list_additions(root)]:
            remove_tree(path)
        location = EnvironmentLocation(prefix=str(prefix.public_path), name=None, executable=None, stack_root=None)
        result = remove_environment(
            ModuleCall(location, self._call.cache, self.changes.check_mode), keeps_added_packages=True
        )

        def is_user_file(path: str) -> bool:
            return not any(map(Path(path).is_relative_to, additions))

        self.record_removal(prefix.public_path)
        self.removed += [generations.directory] * (prefix.path != prefix.public_path or generations.exists())
        self.changes.backups.update({path: backup for path, backup in result["backups"].items() if is_user_file(path)})
        self.preserved.update({Path(path): UNPROVEN for path in filter(is_user_file, result["preserved"])})

    def clean_up_directory(self, directory: Path) -> None:
        """Remove the directories at and below `directory` that the removals left empty, and record what else it has."""
        if not directory.is_dir() or directory in self.removed or directory in self.preserved:
            return
        backups = [Path(path) for path in self.changes.backups.values()]
        for path in sorted(directory.iterdir()):
            if any(path in removed.parents for removed in self.removed):
                self.clean_up_directory(path)
            elif path not in self.removed and not any(backup.is_relative_to(path) for backup in backups):
                self.preserved.setdefault(path, UNPROVEN)
        self.remove_if_emptied(directory)

    def remove_if_emptied(self, directory: Path) -> None:
        if not self.changes.check_mode and any(directory in path.parents for path in self.removed):
            with contextlib.suppress(OSError):
                directory.rmdir()

    def build_result(self, **values: Any) -> Result:
        preserved = {
            str(path): _BACKUP_REASON if reason == UNPROVEN and _BACKUP_NAME.fullmatch(path.name) else reason
            for path, reason in sorted(self.preserved.items())
        }
        return self.changes.result(removed=list(map(str, self.removed)), preserved=preserved, **values)


def require_idle(directories: Collection[Path], assumes_idle: bool, excluded_pid: int = 0) -> None:
    """Raise if a process uses one of `directories`, or, unless `assumes_idle` is set, if one might do so invisibly."""
    processes = [process for process in list_processes() if process.pid != excluded_pid]
    if uses := [item.describe() for item in processes if any(map(item.uses, directories))]:
        reason = f"these processes use what would be deleted: {join_names(uses)}"
        raise ConflictError("Cannot uninstall", reason, "Wait until they end, and run again.")
    hidden_pids = [str(item.pid) for item in processes if any(map(item.may_use, directories))]
    if hidden_pids and not assumes_idle:
        raise ConflictError(
            "Cannot uninstall",
            f"uid {os.geteuid()} cannot read which files the processes {join_names(hidden_pids)} of other users use",
            "Check that they do not use the stack, and set stack_uninstall_assume_idle=true.",
        )


def require_other_interpreter(directories: Iterable[Path]) -> None:
    for directory in directories:
        if Path(sys.executable).resolve().is_relative_to(directory.resolve()):
            reason = f"ansible_python_interpreter={sys.executable} is in {directory}, which would be deleted"
            raise ConflictError("Cannot uninstall", reason, "Unset ansible_python_interpreter, or name another Python.")


def _list_additions(root: Path) -> Iterator[Path]:
    """Yield what r_packages and h2o_install added to the environment at `root`."""
    packages = (path.parent for path in root.glob(f"lib/R/library/*/{r_manifest.NAME}"))
    yield from filter(r_manifest.is_unmodified, packages)
    links = root.glob("lib/python*/site-packages/h2o/backend/bin/h2o.ja[r]")  # a literal name omits a dangling symlink
    yield from filter(Path.is_symlink, links)
