"""Rejections: the versions that a rollback removed from a host, which no host gets again by default."""

import contextlib
import json
import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict

from ...module_utils._common.errors import ConflictError
from ...module_utils._common.files import data_digest, write_text
from .._ansible.overlay import get_run_id
from .._store.namespaces import Namespace
from .._store.store import ArtifactStore

_KEY = "all"
RETRY_ADVICE = "To try it again, run once with -e stack_retry_rejected=true."

# For each package, the strings that identify it: its version, and its exact build or file.
type Identifiers = Mapping[str, Sequence[str]]


class FleetLockError(ConflictError):
    """The fleet lock does not allow the requested versions."""


class Rejection(TypedDict):
    subject: str  # an environment's name, "the plan" or "the system"
    packages: dict[str, list[str]]  # Identifiers; a package matches by any of them
    host: str
    time: str


class Match(NamedTuple):
    rejection: Rejection
    names: list[str]  # the packages that count

    def is_in(self, packages: Identifiers) -> bool:
        return all(set(self.rejection["packages"][name]).intersection(packages.get(name, ())) for name in self.names)

    def describe(self) -> str:
        versions = ", ".join(f"{name} {self.rejection['packages'][name][0]}" for name in self.names)
        return "{versions} in {subject} was rolled back on {host} at {time}".format(versions=versions, **self.rejection)


class _LockBackup(TypedDict):
    path: str
    text: str  # the lock that a promotion or a bundle replaced last
    run: str
    older_text: NotRequired[str]  # the one before, for a second rollback


class Rejections:
    """Those in the store and the `imported` ones of stack_lock_file. `run_directory` is private to the run."""

    def __init__(self, store: ArtifactStore, imported: Sequence[Rejection], run_directory: Path) -> None:
        self._store, self._imported, self._run_directory = store, imported, run_directory

    def list_all(self) -> list[Rejection]:
        unique = {_get_key(item): item for item in (*self._imported, *self._read_stored())}
        return [unique[key] for key in sorted(unique) if not self._get_removal_marker(unique[key]).exists()]

    def find(self, subject: str, packages: Identifiers, requested: Collection[str] = ()) -> list[Match]:
        matches = (_build_match(item, requested) for item in self.list_all() if item["subject"] == subject)
        return [match for match in matches if match.is_in(packages)]

    def check(self, matches: Sequence[Match], installed: Identifiers, retry: bool, check_mode: bool) -> None:
        """Raise if a host that has `installed` would gain one of `matches`. With `retry`, remove the rejections."""
        for match in matches:
            if retry and not check_mode:
                self.remove(match.rejection)
            elif not retry and not match.is_in(installed):
                next_step = f"Restore the previous inventory or lock, or request another version. {RETRY_ADVICE}"
                raise FleetLockError("Cannot install a rejected version", match.describe(), next_step)

    def add(self, subject: str, rejected: Identifiers, restored: Identifiers, host: str) -> Rejection | None:
        """Record what `rejected` has and `restored` lacks. If only a build differs, its version is not rejected."""
        added = {
            name: [item for item in items if item not in restored.get(name, ())] for name, items in rejected.items()
        }
        packages = {name: items for name, items in added.items() if items}
        if not packages:
            return None
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        rejection = Rejection(subject=subject, packages=packages, host=host, time=now)
        self._get_removal_marker(rejection).unlink(missing_ok=True)
        with self._store.mutex(Namespace.REJECTIONS, _KEY):
            if _get_key(rejection) not in map(_get_key, stored := self._read_stored()):
                self._store.put_value(Namespace.REJECTIONS, _KEY, {"rejections": [*stored, rejection]})
        return rejection

    def remove(self, rejection: Rejection) -> None:
        write_text(self._get_removal_marker(rejection), "")
        with self._store.mutex(Namespace.REJECTIONS, _KEY):
            remaining = [item for item in self._read_stored() if _get_key(item) != _get_key(rejection)]
            self._store.put_value(Namespace.REJECTIONS, _KEY, {"rejections": remaining})

    def list_reverts(self, rejection: Rejection, include_other_runs: bool) -> Iterator[tuple[Path, str]]:
        """Yield the path of each stored lock that gained the rejected packages, with its previous content."""

        def is_rejected(text: str) -> bool:
            lock = json.loads(text)
            identifiers = list_identifiers(lock["conda"], lock["pip"])
            # Packages that only the rolled-back host had are ignored.
            return _build_match(rejection, identifiers.keys()).is_in(identifiers)

        backup: _LockBackup
        for backup in self._store.list_values(Namespace.LOCK_BACKUPS):
            path = Path(backup["path"])
            has_subject = re.match(rf"{re.escape(rejection['subject'])}-[0-9a-f]{{16}}-linux-", path.name)
            if has_subject and (include_other_runs or backup["run"] == get_run_id()):
                with contextlib.suppress(FileNotFoundError, ValueError, KeyError):  # deleted or corrupt
                    current = path.read_bytes().decode()
                    is_reverted = include_other_runs and current == backup["text"]
                    text = backup.get("older_text", current) if is_reverted else backup["text"]
                    if is_rejected(current) and not is_rejected(text):
                        yield path, text

    def _read_stored(self) -> list[Rejection]:
        return list((self._store.get_value(Namespace.REJECTIONS, _KEY) or {}).get("rejections", ()))

    def _get_removal_marker(self, rejection: Rejection) -> Path:
        """Return the file that hides an imported `rejection` from the rest of the run."""
        return self._run_directory / "removed" / data_digest(_get_key(rejection))


def back_up_lock(store: ArtifactStore, path: Path) -> None:
    """Keep the content of the environment's lock at `path`, which is about to be replaced, for a rollback."""
    if path.exists():
        text = path.read_bytes().decode(errors="replace")
        backup = _LockBackup(path=str(path), text=text, run=get_run_id())
        if old := store.get_value(Namespace.LOCK_BACKUPS, str(path)):
            backup["older_text"] = old.get("older_text", text) if old["text"] == text else old["text"]
        store.put_value(Namespace.LOCK_BACKUPS, str(path), backup)


def list_identifiers(conda: Iterable[Mapping[str, Any]], pip: Iterable[Mapping[str, Any]]) -> dict[str, list[str]]:
    """Identify the packages of a lock. The version of a local or git source says nothing about its content."""
    identifiers = {record["name"]: [record["version"], f"{record['version']}={record['build']}"] for record in conda}
    for entry in pip:
        version = None if "local" in entry or "git" in entry else entry["version"]
        digest = entry.get("sha256") and f"sha256:{entry['sha256']}"
        identifiers[entry["name"]] = [item for item in (version, digest) if item]
    return identifiers


def _build_match(rejection: Rejection, requested: Collection[str]) -> Match:
    """Count only the `requested` packages, if any is rejected: a newer dependency must not bring a release back."""
    names = sorted(rejection["packages"])
    return Match(rejection, [name for name in names if name in requested] or names)


def _get_key(rejection: Rejection) -> str:
    return json.dumps([rejection["subject"], rejection["packages"]], sort_keys=True)
