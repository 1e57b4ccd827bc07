"""The undo log of a transaction: a snapshot of the environment, and the paths that the change has touched."""

import contextlib
import functools
import json
import os
from collections.abc import Iterable, Iterator

from .._common.files import read_document, write_document, write_text
from .._common.ownership import remove_tree
from .backup import create_backups, plan_backups, select_user_files
from .boundary import Boundary
from .manifest import GENERATED_METADATA, SETTINGS, FileManifest, get_bytecode_source
from .prefix import JOURNAL, WORK_DIRECTORY, Prefix
from .schema import Backups
from .snapshot import (
    Difference,
    Directories,
    compare_trees,
    create_snapshot,
    get_installed_path,
    link_files,
    remove_empty_directories,
    scan_tree,
)

FORMAT = 2  # format 1 has no `folders`


class Journal:
    """Every method but `load` and `predict_undo_backups` requires the environment's lock."""

    def __init__(self, prefix: Prefix) -> None:
        work_directory = prefix.path / WORK_DIRECTORY
        self.snapshot = work_directory / "snapshot"
        self.temp_directory = work_directory / "scratch"
        self._prefix, self._path = prefix, prefix.path / JOURNAL
        self._path_log = work_directory / "claims"  # the journaled paths, one per line
        self._site_packages = ""
        self._scope: Directories = None

    @functools.cached_property
    def boundary(self) -> Boundary:
        return Boundary(self._prefix.path)

    def begin(self, site_packages: str, scope: Directories) -> None:
        self._site_packages, self._scope = site_packages, scope
        create_snapshot(self._prefix.path, self.snapshot, scope)
        write_document(self._path, FORMAT, {"site_packages": site_packages, "folders": scope})

    def load(self) -> bool:
        """Read the journal of an interrupted transaction. Return False if there is none."""
        if document := read_document(self._path, FORMAT):
            self._site_packages, self._scope = document["site_packages"], document.get("folders")
        return bool(document)

    def add_paths(self, paths: Iterable[str]) -> list[str]:
        names = self.boundary.resolve_names(paths)
        with self._path_log.open("a", encoding="utf-8", errors="surrogateescape") as stream:
            stream.writelines(f"{name}\n" for name in names)
        return names

    def commit(self) -> None:
        self._path.unlink()

    def undo(self, after_crash: bool) -> Backups:
        """Restore the snapshot. This is idempotent, and frees disk space before it allocates any."""
        prefix = self._prefix
        difference, touched = self._plan_undo(after_crash)
        backups = create_backups(prefix, prefix.path, self._select_user_changes(difference.extra, touched, after_crash))
        for name in difference.extra:
            (prefix.path / name).unlink()
        remove_tree(self.temp_directory)
        remove_empty_directories(prefix.path, self.boundary.filter_names({*difference.extra, *touched}).values())
        self.boundary.resolve_names(touched.intersection(difference.missing))
        restorable = self.boundary.filter_names([*difference.directories, *difference.missing])
        link_files(self.snapshot, prefix.path, restorable)
        # A link script may have replaced a user's file. After a crash, an untouched one is the user's edit.
        unrestored = compare_trees(prefix.path, self.snapshot, self._scope).missing
        displaced = touched.intersection(unrestored) if after_crash else unrestored
        backups |= create_backups(prefix, self.snapshot, select_user_files(Prefix(self.snapshot), displaced))
        if not prefix.meta.exists() and scan_tree(prefix.path).keys() - scan_tree(self.snapshot).keys():
            # A first install's link scripts left files. In an empty environment, they do not block the next run.
            write_text(prefix.meta / "history", "")
        self._path.unlink()
        return backups

    def predict_undo_backups(self) -> Backups:
        """For check mode: return the backups of `undo` after a crash."""
        difference, touched = self._plan_undo(after_crash=True)
        return plan_backups(self._prefix, self._select_user_changes(difference.extra, touched, after_crash=True))

    def _plan_undo(self, after_crash: bool) -> tuple[Difference, set[str]]:
        """Return the part of the difference that is to be undone, and the files that the change touched.

        A partial snapshot could undo only half of what a user installed after a crash, so then that is left in place.
        """
        is_complete = self._scope is None
        difference = compare_trees(self._prefix.path, self.snapshot, self._scope)
        touched = set(self._list_touched_files())
        manifest = FileManifest(self._prefix)

        def is_undone(name: str) -> bool:
            if name in touched or get_bytecode_source(name) in touched or GENERATED_METADATA.fullmatch(name):
                return True
            return after_crash if name in SETTINGS else is_complete and manifest.is_managed(name)

        missing = [name for name in difference.missing if is_complete or is_undone(name)]
        return difference._replace(extra=list(filter(is_undone, difference.extra)), missing=missing), touched

    def _select_user_changes(self, names: Iterable[str], touched: set[str], after_crash: bool) -> list[str]:
        """Return those of `names` that a user may have written during the change, or installed since the crash."""
        names = [
            name
            for name in names
            if not GENERATED_METADATA.fullmatch(name) and get_bytecode_source(name) not in touched
        ]
        untouched = set(names) - touched
        if not after_crash:
            return select_user_files(self._prefix, untouched)
        last_entry_ns = (self._path_log if self._path_log.exists() else self._path).stat().st_mtime_ns
        newer = {name for name in names if (self._prefix.path / name).lstat().st_mtime_ns > last_entry_ns}
        return select_user_files(self._prefix, untouched | newer, forced=untouched)

    def _list_touched_files(self) -> Iterator[str]:
        journaled = set(os.fsdecode(self._path_log.read_bytes()).splitlines()) if self._path_log.exists() else set()
        yield from journaled
        for dist in self._prefix.list_dists():
            if f"conda-meta/{dist}.json" in journaled:
                yield from self._prefix.list_files(dist)
        # Release 0.1.0 did not journal the files of a first install, but micromamba had extracted them.
        for listing in (self.temp_directory / "pkgs").rglob("info/paths.json"):
            with contextlib.suppress(ValueError):
                items = json.loads(listing.read_bytes())["paths"]
                yield from (get_installed_path(item["_path"], self._site_packages) for item in items)
