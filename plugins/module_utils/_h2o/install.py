"""The host functions of h2o_install."""

import os
import re
import shutil
from pathlib import Path
from typing import Optional, TypedDict

from .._common.cache import ArtifactRef
from .._common.errors import CommandError, VerificationError
from .._common.files import CHUNK_SIZE, file_digest, open_atomic
from .._common.interpreter import Interpreter
from .._common.ownership import get_backup_path
from .._common.protocol import ModuleCall
from .clients import CLIENTS, replace_symlink


class InspectParams(TypedDict):
    version: str
    dest: str
    java: Optional[str]
    clients: dict[str, str]  # the interpreter's executable, by component


class InstallParams(InspectParams):
    components: dict[str, ArtifactRef]


class Installation(TypedDict):
    jar_path: str
    actual: dict[str, Optional[str]]  # the jar's SHA-256, and the version of each client that loads
    conda_owners: dict[str, Optional[str]]
    recovered: list[str]  # the clients whose interrupted installation was rolled back
    warnings: list[str]
    java_version: Optional[str]
    cached_blobs: list[str]


def inspect_installation(call: ModuleCall[InspectParams]) -> Installation:
    """Load each client. In check mode an executable may be missing, since an earlier task would install it."""
    jar = _get_jar_path(call.params)
    clients = {name: CLIENTS[name](executable) for name, executable in call.params["clients"].items()}
    states = {
        name: client.load(call.check_mode) for name, client in clients.items() if client.exists or not call.check_mode
    }
    versions = {
        name: state.version if state.jar.exists() else f"{state.version} without its jar"
        for name, state in states.items()
        if state.jar
    }
    java = Interpreter(call.params["java"]) if call.params["java"] else None
    return {
        "jar_path": str(jar),
        "actual": {**versions, "jar": file_digest(jar) if jar.exists() else None},
        "conda_owners": {name: state.conda_owner for name, state in states.items()},
        "recovered": [name for name, state in states.items() if state.recovered],
        "warnings": [warning for state in states.values() for warning in state.warnings],
        "java_version": _read_java_version(java) if java and (java.exists or not call.check_mode) else None,
        "cached_blobs": call.cache.list_blobs(),
    }


def install_components(call: ModuleCall[InstallParams]) -> dict[str, list[str]]:
    jar, components, version = _get_jar_path(call.params), call.params["components"], call.params["version"]
    warnings = []
    if "jar" in components:
        if os.path.lexists(jar):
            warnings.append(f"{jar} had other content. It is now at {jar.rename(get_backup_path(jar))}.")
        with call.cache.path(components.pop("jar")).open("rb") as source, open_atomic(jar) as target:
            shutil.copyfileobj(source, target, CHUNK_SIZE)
    for name, archive in components.items():
        client = CLIENTS[name](call.params["clients"][name])
        warnings += client.install_archive(call.cache.path(archive), version, jar, call.cache)
        state = client.load()
        if state.version != version or not state.jar:
            raise VerificationError(
                f"{client.executable} does not load H2O's client {version}",
                state.error or f"it loads version {state.version}",
                "Install the client's dependencies, or remove the copy that shadows it.",
            )
        replace_symlink(state.jar, jar)
        warnings += state.warnings
    return {"warnings": warnings}


def _get_jar_path(params: InspectParams) -> Path:
    return Path(os.path.abspath(os.path.expanduser(params["dest"]))) / params["version"] / "h2o.jar"


def _read_java_version(java: Interpreter) -> str:
    result = java.run("-XX:-UsePerfData", "-version")
    match = re.search(r'version "([\d.]+)', result.stderr)
    if not match:
        raise CommandError(
            f"Cannot run java={java.executable}", result.get_output_tail(), "Set `java` to a working JVM."
        )
    return match[1]
