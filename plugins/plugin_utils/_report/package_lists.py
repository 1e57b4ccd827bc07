"""Package lists, each stored once under its digest, since hosts mostly share them. A host's state has only the IDs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import cast

from ...module_utils._common.errors import IntegrityError
from ...module_utils._common.files import data_digest, read_document, write_document
from ...module_utils._environment.prefix import normalize_python_name
from ...module_utils._state.host_state import EnvironmentState, HostState
from ...module_utils._state.package_list import Package, PackageDetails
from .._ansible.context import TaskContext
from .._ansible.overlay import get_run_directory
from .._executor.planning import get_facts_overlay, get_saved_path
from .records import HostEntry, PackageDocument, PackageList
from .sbom_files import get_sbom_path

FORMAT = 1
_SUBDIRECTORY = "package-lists"
_LIST_ID = re.compile("[0-9a-f]{64}")


def save_package_list(context: TaskContext, prefix: str, packages: list[PackageDetails]) -> str:
    """Store the list for this run, and in `stack_facts_dir` if that is set. Return its ID."""
    document = PackageDocument(prefix=prefix, packages=packages, has_details=True)
    list_id = data_digest(document)
    run_path, *saved_paths = _list_paths(context, list_id)
    if not run_path.exists():
        _write_list(run_path, document)
    for path in saved_paths:  # even if it exists, which repairs a corrupt file
        _write_list(get_facts_overlay(context).get_write_path(path), document)
    return list_id


def restore_package_lists(context: TaskContext, state: HostState) -> dict[str, str]:
    """Return the list IDs of a saved `state`. A list that was not saved is derived from the versions in `state`."""
    stored = state.get("package_lists", {})
    list_ids = {prefix: stored[prefix] for prefix in stored if _find_path(context, stored[prefix])}
    for prefix, env in state["envs"].items():
        if env and prefix not in list_ids:
            document = PackageDocument(prefix=prefix, packages=_derive_packages(env), has_details=False)
            list_ids[prefix] = data_digest(document)
            if not (path := _get_run_path(list_ids[prefix])).exists():
                _write_list(path, document)
    return list_ids


def prune_package_lists(state_directory: Path) -> None:
    """Delete the saved lists that no file in `state_directory` names, whether or not its host is in this run."""
    try:
        used = {key for path in state_directory.glob("*.json") for key in _LIST_ID.findall(path.read_text("latin-1"))}
    except OSError:  # that file may name any list
        return
    for path in state_directory.with_name(_SUBDIRECTORY).glob("*.json"):
        if _LIST_ID.fullmatch(path.stem) and path.stem not in used:
            path.unlink(missing_ok=True)


class PackageListLoader:
    """Reads each distinct list of a fleet once."""

    def __init__(self) -> None:
        self.documents: dict[str, PackageDocument] = {}

    def load_documents(self, context: TaskContext, list_ids: Iterable[str]) -> None:
        """Add all of one host's `list_ids` to `documents`, or none."""
        self.documents |= {key: _read_list(context, key) for key in list_ids if key not in self.documents}

    def build_records(self, entries: Mapping[str, HostEntry]) -> list[PackageList]:
        records = [
            PackageList(
                id=list_id,
                prefix=document["prefix"],
                hosts=[],
                sbom=get_sbom_path(list_id, document),
                packages=list(map(_remove_details, document["packages"])),
            )
            for list_id, document in self.documents.items()
        ]
        return assign_hosts(records, entries)


def assign_hosts(records: Iterable[PackageList], entries: Mapping[str, HostEntry]) -> list[PackageList]:
    """Return the `records` that `entries` have, with their hosts: by prefix, and for each the most common first."""
    hosts = defaultdict(list)
    for name, entry in entries.items():
        for list_id in entry["package_lists"]:
            hosts[list_id].append(name)
    assigned: list[PackageList] = [
        {**record, "hosts": hosts[record["id"]]} for record in records if record["id"] in hosts
    ]
    return sorted(assigned, key=lambda record: (record["prefix"], -len(record["hosts"])))


def _remove_details(package: Mapping[str, object]) -> Package:
    return cast("Package", {key: package[key] for key in Package.__annotations__})


def _derive_packages(env: EnvironmentState) -> list[PackageDetails]:
    """`env` does not tell whether a Python distribution is pip's, or part of a conda package of another name."""
    conda = [dist.rsplit("-", 2) for dist in env["conda"]]
    python = env["python"].items() - {(normalize_python_name(name), version) for name, version, _build in conda}
    rows = [(name, version, "conda", build) for name, version, build in conda]
    return [
        PackageDetails(
            name=name, version=version, manager=manager, build=build, channel=None, managed=None, provides=[]
        )
        for name, version, manager, build in sorted(
            [*rows, *((name, str(version), None, None) for name, version in python)], key=lambda row: row[0]
        )
    ]


def _read_list(context: TaskContext, list_id: str) -> PackageDocument:
    path = _find_path(context, list_id)
    document = path and read_document(path, FORMAT)
    if data_digest(document) != list_id:
        reason = f"{path} does not have that digest" if path else "it is not stored"
        next_step = "Run report.yml against the host, which saves it again."
        raise IntegrityError(f"Cannot read the package list {list_id}", reason, next_step)
    return cast("PackageDocument", document)


def _write_list(path: Path, document: PackageDocument) -> None:
    write_document(path, FORMAT, document, indent=None)


def _find_path(context: TaskContext, list_id: str) -> Path | None:
    return next(filter(Path.exists, _list_paths(context, list_id)), None)


def _list_paths(context: TaskContext, list_id: str) -> list[Path]:
    run_path, saved_path = _get_run_path(list_id), get_saved_path(context, _SUBDIRECTORY)
    return [run_path, saved_path.with_name(run_path.name)] if saved_path else [run_path]


def _get_run_path(list_id: str) -> Path:
    return (get_run_directory() / _SUBDIRECTORY / "id").with_name(f"{list_id}.json")  # rejects an ID with a slash
