"""`FleetLock`: all that a run resolves, frozen at first use, and stored only after a host has verified it.

Ansible runs each task of each host in its own process, so the state is in subdirectories of the run's directory:

    frozen/     each document as it was first read or resolved, with a marker beside a candidate
    verified/   for each stored path, the document that a host has verified
    imported/   stack_lock_file as it was at first use, with a file for each environment
    used/       a marker for each name in stack_lock_file that the run needs
    values/     the results of `get_or_create`
"""

import functools
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from ...module_utils._common.errors import InputError, ParameterError
from ...module_utils._common.files import (
    data_digest,
    format_document,
    lock_file,
    lock_temporarily,
    read_document,
    write_text,
)
from .._store.namespaces import Namespace
from .._store.store import CANDIDATE_DIRECTORY, FORMAT, ArtifactStore
from .lock_file import SECTIONS, Document, LockFile, Section, make_portable, read_lock_file, write_lock_file
from .rejections import FleetLockError, Identifiers, Rejections, back_up_lock

type _Loader = Callable[[], Document | None]


class Entry(TypedDict):
    section: Section
    name: str  # its key in stack_lock_file
    path: str  # of the stored document
    is_refresh: bool  # resolve it again instead of using the stored document. A run freezes both variants
    location: NotRequired[str]  # an environment's name or prefix


class _Verified(TypedDict):
    entry: Entry
    text: str


@dataclass(frozen=True)
class LockOptions:
    file: Path | None = None  # stack_lock_file
    update: bool = False  # stack_lock_update
    retry_rejected: bool = False  # stack_retry_rejected
    is_partial_run: bool = False  # --limit, or a job slice

    def __post_init__(self) -> None:
        if self.update and not self.file:
            raise ParameterError("stack_lock_file", None, "a path, since stack_lock_update is set", "Set it.")
        if self.file and self.file.is_dir():
            raise ParameterError("stack_lock_file", str(self.file), "a file, not a directory", "Add a file name.")


class FleetLock:
    def __init__(
        self, store: ArtifactStore, run_directory: Path, options: LockOptions, entries: list[Entry], host: str = ""
    ) -> None:
        """The entries that the task on `host` uses are appended to `entries`, which it promotes if it succeeds."""
        self.options, self.store, self._entries, self._host = options, store, entries, host
        self.is_strict = bool(options.file) and not options.update  # only the file's versions may be installed
        self._directory = run_directory / "fleet-lock" / data_digest([str(store.root), str(options.file)])

    @functools.cached_property
    def rejections(self) -> Rejections:
        return Rejections(self.store, self._imported["rejections"], self._directory)

    def build_entry(self, section: Section, name: str, namespace: Namespace, key: Any, is_refresh: bool) -> Entry:
        """Return the entry whose stored document is the store's value for `namespace` and `key`."""
        path = self.store.get_reference_path(namespace, key)
        return Entry(section=section, name=name, path=str(path), is_refresh=is_refresh)

    def resolve(self, entry: Entry, create: Callable[[], Document], load_imported: _Loader | None = None) -> Document:
        """Return the run's document for `entry`: that of stack_lock_file, else the stored one, else a new one.

        `load_imported` replaces the plain lookup in stack_lock_file.
        """
        frozen_path = self.get_frozen_path(entry)
        if not frozen_path.exists():
            with lock_file(frozen_path.with_suffix(".mutex")):
                if not frozen_path.exists():
                    self._freeze(entry, create, load_imported or (lambda: self.find_imported(entry)))
        self._mark_used(entry)
        self._entries.append(entry)
        return read_document(frozen_path, FORMAT) or {}

    def retain(self, entry: Entry) -> None:
        """Freeze and export an existing `entry` that the host already has."""
        if self.find_imported(entry) and not entry["is_refresh"]:
            self._mark_used(entry)
            if self.options.update and (self._directory / "verified").exists():
                with lock_file(self._directory / "mutex"):  # an environment of the same name may have displaced it
                    self._export()
        elif self.get_frozen_path(entry).exists() or (self._get_stored_path(entry).exists() and not self.is_strict):
            self.resolve(entry, dict)

    def discard(self, entry: Entry) -> None:
        """Keep the running task from promoting `entry`."""
        self._entries[:] = [other for other in self._entries if other != entry]

    def get_or_create[Value](self, key: Any, create: Callable[[], Value]) -> Value:
        """Return the JSON value for `key`, which only this run sees. The first process calls `create`."""
        path = self._directory / "values" / data_digest(key)
        with lock_file(path.with_suffix(".mutex")):
            if not path.exists():
                write_text(path, json.dumps(create()))
        return cast("Value", json.loads(path.read_bytes()))

    def find_imported(self, entry: Entry) -> Document | None:
        return self._imported[entry["section"]].get(entry["name"]) if self.options.file else None

    def list_imported(self, section: Section) -> list[Document]:
        return list(self._imported[section].values()) if self.options.file else []

    def get_frozen_path(self, entry: Entry) -> Path:
        path = Path(entry["path"])
        return self._directory / "frozen" / data_digest([str(path.parent), self._is_refresh(entry)]) / path.name

    def get_imported_directory(self) -> Path:
        """Return a directory with the environments' locks in stack_lock_file."""
        directory = self._directory / "imported"
        with lock_file(directory / "mutex"):
            if not (directory / "content").exists():
                content = self._read_file()
                for name, document in content["environments"].items():
                    write_text(directory / name, format_document(FORMAT, document))
                write_text(directory / "content", json.dumps(content))
        return directory

    def promote(self, entries: Iterable[Entry]) -> None:
        """Store the candidates among `entries`, which a host has verified, and update stack_lock_file."""
        with lock_file(self._directory / "mutex"):
            if [entry for entry in entries if self._promote_entry(entry)]:
                self._export()

    def prepare_bundle(self, entries: Iterable[Entry]) -> set[Path]:
        """Return the files of the store with which a bundle holds `entries`, which no host has verified.

        A document that differs from the stored one goes to CANDIDATE_DIRECTORY and replaces none. `lock_dir` and
        stack_lock_file are written unless the run is offline, since they accompany the bundle.
        """
        store, paths = self.store, set()
        with lock_file(self._directory / "mutex"):
            for entry in entries:
                if not store.offline:
                    self._record_usage(entry)
                path, text = Path(entry["path"]), self.get_frozen_path(entry).read_bytes().decode()
                if path.is_relative_to(store.root):
                    if self._get_stored_path(entry).exists() and not self._has_content(path, text):
                        path = store.root / CANDIDATE_DIRECTORY / path.relative_to(store.root)
                    paths.add(path)
                elif store.offline:
                    continue
                elif not self._has_content(path, text):
                    back_up_lock(store, path)
                if not self._has_content(path, text):  # a bundle records the modification time
                    write_text(store.overlay.get_write_path(path), text)
                if self.options.update and not store.offline and self._is_unrecorded(entry):
                    self._record_verified(entry, text)
                    self._export()
        return paths

    def reject(self, subject: str, rejected: Identifiers, restored: Identifiers, host: str, is_explicit: bool) -> None:
        """Record that a rollback of `host` replaced the packages `rejected` with `restored`, and revert their locks.

        Unless it `is_explicit`, only this run's locks are reverted: one faulty host must not downgrade the fleet.
        """
        with lock_file(self._directory / "mutex"):
            if not (rejection := self.rejections.add(subject, rejected, restored, host)):
                return
            for path, text in self.rejections.list_reverts(rejection, is_explicit):
                write_text(path, text)
                entry = Entry(section="environments", name=path.name, path=str(path), is_refresh=True)
                self._record_verified(entry, text)
            self._export()

    def _freeze(self, entry: Entry, create: Callable[[], Document], load_imported: _Loader) -> None:
        stored_path, frozen_path = self._get_stored_path(entry), self.get_frozen_path(entry)
        stored = read_document(stored_path, FORMAT)
        document = None if self._is_refresh(entry) else (self.options.file and load_imported())
        if not document and self.is_strict:
            raise build_not_covered_error(self.options.file, f"it has no {entry['section']}[{entry['name']!r}]")
        if not document:
            document = create() if stored is None or self._is_refresh(entry) else stored
        if document == stored:  # hosts know a lock by the digest of its file, which the user's tools may have formatted
            write_text(frozen_path, stored_path.read_bytes().decode())
        else:
            frozen_path.with_suffix(".candidate").touch()
            write_text(frozen_path, format_document(FORMAT, document))

    def _promote_entry(self, entry: Entry) -> bool:
        """Return whether `entry` is newly verified."""
        self._record_usage(entry)
        if not self._is_unrecorded(entry):
            return False
        frozen_path = self.get_frozen_path(entry)
        text = frozen_path.read_bytes().decode()
        if frozen_path.with_suffix(".candidate").exists():
            if entry["section"] == "environments":
                back_up_lock(self.store, Path(entry["path"]))
            write_text(self.store.overlay.get_write_path(Path(entry["path"])), text)
        self._record_verified(entry, text)
        return True

    def _record_usage(self, entry: Entry) -> None:
        if "location" in entry:
            self.store.record_lock_usage(entry["location"], self._host, entry["name"])

    def _is_unrecorded(self, entry: Entry) -> bool:
        """Return whether `entry` is not yet recorded as verified. A refreshed document wins over the other variant."""
        path = self._get_verified_path(entry)
        return not path.exists() or (entry["is_refresh"] and not json.loads(path.read_bytes())["entry"]["is_refresh"])

    def _has_content(self, path: Path, text: str) -> bool:
        path = self.store.overlay.get_read_path(path)
        return path.exists() and path.read_bytes() == text.encode()

    def _export(self) -> None:
        """Write the file's entries and the verified ones, without those of an environment's earlier requests."""
        if not (self.options.file and self.options.update):
            return
        content = self._imported | {"rejections": self.rejections.list_all()}
        content = cast("LockFile", json.loads(json.dumps(content)))
        output_path = self.store.overlay.get_write_path(self.options.file)
        with lock_temporarily(output_path.resolve().with_name(f".{output_path.name}.mutex")):
            if current := read_lock_file(output_path):  # another controller may have written it during this run
                for section_name in SECTIONS:
                    content[section_name] |= current[section_name]
            for path in sorted(self._directory.glob("verified/*.json")):
                self._add_verified(content, json.loads(path.read_bytes()))
            write_lock_file(output_path, content)

    def _add_verified(self, content: LockFile, verified: _Verified) -> None:
        entry, document = verified["entry"], json.loads(verified["text"])
        del document["format"]
        section = content[entry["section"]]
        for name in () if self.options.is_partial_run else self._imported[entry["section"]]:
            is_used = (self._directory / "used" / data_digest(name)).exists()
            if not is_used and _remove_request_key(name) == _remove_request_key(entry["name"]):
                section.pop(name, None)
        section[entry["name"]] = make_portable(document)

    def _read_file(self) -> LockFile:
        content = self.options.file and read_lock_file(self.options.file)
        if not content and self.is_strict:
            next_step = "Correct the path, or create the file with -e stack_lock_update=true."
            raise InputError(f"Cannot read stack_lock_file={self.options.file}", "there is no such file", next_step)
        return content or LockFile(environments={}, git={}, cran={}, nvidia={}, models={}, plans={}, rejections=[])

    @functools.cached_property
    def _imported(self) -> LockFile:
        return cast("LockFile", json.loads((self.get_imported_directory() / "content").read_bytes()))

    def _is_refresh(self, entry: Entry) -> bool:
        return entry["is_refresh"] and not self.is_strict

    def _mark_used(self, entry: Entry) -> None:
        if self.options.update:
            write_text(self._directory / "used" / data_digest(entry["name"]), "")

    def _record_verified(self, entry: Entry, text: str) -> None:
        write_text(self._get_verified_path(entry), json.dumps(_Verified(entry=entry, text=text)))

    def _get_verified_path(self, entry: Entry) -> Path:
        return self._directory / "verified" / f"{data_digest(entry['path'])}.json"

    def _get_stored_path(self, entry: Entry) -> Path:
        return self.store.overlay.get_read_path(Path(entry["path"]))


def build_not_covered_error(file: Path | None, reason: str) -> FleetLockError:
    return FleetLockError(
        f"stack_lock_file={file} does not cover this request",
        reason,
        "Use the revision of the file that goes with this inventory, or update it with -e stack_lock_update=true.",
    )


def _remove_request_key(name: str) -> str:
    return re.sub(r"-[0-9a-f]{16}(?=-linux-)| #[0-9a-f]{8}$", "", name)
