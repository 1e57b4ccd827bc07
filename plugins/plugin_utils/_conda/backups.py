"""Report the users' files that a change to an environment moved to a backup."""

from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from ...module_utils._common.errors import join_names
from ...module_utils._common.protocol import Result
from .._ansible.context import TaskContext

_MAX_LISTED_FILE_COUNT = 3  # for each directory


def report_backups(context: TaskContext, result: Result, backups: Mapping[str, str]) -> Result:
    """Warn about `backups`, and add them to the `backups` and the diff of `result`, which is returned."""
    warn_about_backups(context, backups)
    return add_backups(context, result, backups)


def warn_about_backups(context: TaskContext, backups: Mapping[str, str]) -> None:
    if backups:
        verb = "would be" if context.check_mode else "were"
        moves = join_names([f"{path} -> {backup}" for path, backup in summarize_backups(backups).items()])
        context.warn(f"Files that were added or modified by hand {verb} moved to a backup: {moves}")


def add_backups(context: TaskContext, result: Result, backups: Mapping[str, str]) -> Result:
    result["backups"] = {**result.get("backups", {}), **backups}
    if backups and context.diff_mode:
        diff = result.get("diff") or {"before": "", "after": ""}
        summary = diff[-1] if isinstance(diff, list) else diff
        moves = summarize_backups(backups)
        summary["before"] += "".join(f"file: {path}\n" for path in moves)
        summary["after"] += "".join(f"backup: {backup}\n" for backup in moves.values())
        result["diff"] = diff
    return result


def summarize_backups(backups: Mapping[str, str]) -> dict[str, str]:
    """Replace many files of one directory, such as a pip package's, with that directory and their count."""
    directories = {path: list(_list_directory_moves(path, backup)) for path, backup in backups.items()}
    parents = {moves[0] for moves in directories.values() if moves}
    groups: dict[tuple[str, str], list[str]] = {}
    for path, moves in directories.items():
        outermost = next((move for move in reversed(moves) if move in parents), (path, backups[path]))
        groups.setdefault(outermost, []).append(path)
    summary = {}
    for (directory, backup), paths in groups.items():
        if len(paths) > _MAX_LISTED_FILE_COUNT:
            summary[f"{directory}/ ({len(paths)} files)"] = f"{backup}/"
        else:
            summary.update({path: backups[path] for path in paths})
    return summary


def _list_directory_moves(path: str, backup: str) -> Iterator[tuple[str, str]]:
    """Yield each parent of `path` with that of `backup`, innermost first, below site-packages or the prefix."""
    for source, target in zip(PurePosixPath(path).parents, PurePosixPath(backup).parents):
        if source == target or source.name != target.name or source.name == "site-packages":
            return
        yield str(source), str(target)
