"""The read-only host functions of the H2O service."""

import os
import pwd
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Optional, TypedDict, cast

from .._common.errors import ConflictError
from .._common.files import file_digest, read_document
from .._common.protocol import ModuleCall
from .._common.systemd import get_unit_state
from .._facts import system
from .._facts.reading import read_system_file
from .cloud import Endpoint, get_status
from .layout import CONFIGURATION_ID_FLAG, CREDENTIALS, CREDENTIALS_FORMAT, DATA, MANIFEST, MANIFEST_FORMAT, SERVICE


class NodeRecord(TypedDict):
    """What the node was last configured for."""

    settings_digest: str  # of its own settings and the names of the cluster's members
    configuration_id: str  # of all that the JVM reads at its start
    heap_mb: int
    endpoint: Endpoint


class Manifest(TypedDict):
    files: dict[str, str]  # the SHA-256 of each managed file
    permissions: dict[str, str]
    node: NodeRecord


class Resources(TypedDict):
    addresses: list[str]
    memory_mb: int


class NodeStatus(Resources):
    ip: str
    heap_mb: int


class NodeFacts(Resources):
    credentials: Optional[dict[str, Any]]


def inspect_node(call: ModuleCall[str]) -> dict[str, Optional[NodeStatus]]:
    """Return a status only if the node is intact, runs in a healthy cluster, and has the settings digest `params`."""
    manifest = read_manifest()
    if not manifest or "node" not in manifest or manifest["node"]["settings_digest"] != call.params:
        return {"status": None}
    record, unit = manifest["node"], get_unit_state(SERVICE)
    is_healthy = (
        all(
            is_regular_file(Path(name)) and file_digest(Path(name)) == digest
            for name, digest in manifest["files"].items()
        )
        and DATA.exists()
        and read_permissions(manifest["files"]) == manifest["permissions"]
        and unit.get("UnitFileState") == "enabled"
        and is_running(unit, record)
        and not get_status(record["endpoint"]).error
    )
    status = NodeStatus(**_read_resources(), ip=record["endpoint"]["ip"], heap_mb=record["heap_mb"])
    return {"status": status if is_healthy else None}


def read_node_facts(call: ModuleCall[None]) -> NodeFacts:
    if os.geteuid() or not system.read_os_info()["systemd"]:
        raise ConflictError(
            "Cannot run H2O as a service",
            "it requires root and a running systemd",
            "Use become, or set stack_h2o: {service: false}.",
        )
    return {**_read_resources(), "credentials": read_document(CREDENTIALS, CREDENTIALS_FORMAT)}


def read_manifest() -> Optional[Manifest]:
    return cast("Optional[Manifest]", read_document(MANIFEST, MANIFEST_FORMAT))


def read_permissions(names: Iterable[str]) -> dict[str, str]:
    """Return the owner and mode of the data directory and of the files `names`."""

    def describe_permissions(status: os.stat_result) -> str:
        try:
            return f"{pwd.getpwuid(status.st_uid).pw_name} {status.st_mode:o}"
        except KeyError:  # the account was deleted
            return ""

    return {name: describe_permissions(os.stat(name)) for name in (str(DATA), *names)}


def is_running(unit: dict[str, str], record: NodeRecord) -> bool:
    """Return whether the process of `unit` was started with the configuration of `record`."""
    command_line = read_system_file(Path(f"/proc/{unit['MainPID']}/cmdline"))
    return CONFIGURATION_ID_FLAG + record["configuration_id"] in command_line


def is_regular_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _read_resources() -> Resources:
    return {"addresses": system.list_ip_addresses(), "memory_mb": system.read_memory_mb()}
