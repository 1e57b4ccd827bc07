"""Inspect a base installation, and the marker file that identifies its installer."""

import json
import os
import re
from typing import Optional, TypedDict, cast

from .._common.files import read_document
from .._common.protocol import ModuleCall
from .base_config import ACTIVATE, BaseConfig, configure_base, has_stale_activate
from .inspection import InspectionReply, inspect_environment, recover_transaction, validate_prefix
from .prefix import HISTORY_COMMAND, Prefix, expand_prefix
from .schema import Backups, EnvironmentParams

FORMAT = 1
MARKER = "gpufleet-installer"


class InstallerMarker(TypedDict, total=False):
    """Release 0.1.0 wrote only the first four keys."""

    distribution: str
    version: Optional[str]
    checksum: Optional[str]  # as the user gave it
    file: Optional[str]
    sha256: str
    packages: list[str]  # the names of the installer's packages
    files: dict[str, str]  # the SHA-256 of each of the installer's files that no package lists
    is_created: bool  # this collection created the base, and did not only replace its packages


class Installation(TypedDict):
    """The state of a base whose distribution comes as an installer."""

    machine: str
    exists: bool
    working: bool
    marker: InstallerMarker  # empty if there is none
    versions: list[str]  # that identify an installation without a marker
    cached_blobs: list[str]
    backups: Backups


class BaseParams(TypedDict):
    config: BaseConfig
    environment: Optional[EnvironmentParams]  # for a distribution that comes as a conda package


class BaseInspection(TypedDict):
    prefix: str
    configured: bool
    current: bool  # of `environment`
    had_stale_activate: bool
    environment: Optional[InspectionReply]
    installation: Optional[Installation]


def inspect_base(call: ModuleCall[BaseParams]) -> BaseInspection:
    config, params = call.params["config"], call.params["environment"]
    prefix = expand_prefix(config["prefix"])
    is_stale = params is not None and has_stale_activate(prefix, config["micromamba"])
    if is_stale and not call.check_mode:  # first, so that the package `conda` is repaired if this replaced its file
        (prefix.path / ACTIVATE).unlink()
    environment = inspect_environment(ModuleCall(params, call.cache, call.check_mode)) if params else None
    return {
        "prefix": str(prefix.path),
        "environment": environment,
        "installation": None if params else _inspect_installation(prefix, call),
        "current": environment is not None and environment["current"],
        "configured": not is_stale and not configure_base(ModuleCall(config, call.cache, check_mode=True))["changed"],
        "had_stale_activate": is_stale,
    }


def read_marker(prefix: Prefix) -> InstallerMarker:
    return cast(InstallerMarker, read_document(prefix.meta / MARKER, FORMAT) or {})


def is_created_base(base: Prefix) -> bool:
    """Return whether a record proves that this collection created `base`. A marker of release 0.1.0 does not tell."""
    if base.path.is_symlink() or not base.meta.is_dir():
        return False
    return read_marker(base).get("is_created", has_managed_first_revision(base))


def has_managed_first_revision(prefix: Prefix) -> bool:
    """A package that conda-meta/history does not list shows that the history is younger than the environment."""
    history = prefix.read_meta_file("history")
    listed = set(re.findall(r"^\+(?:.*::)?(\S+)$", history, re.MULTILINE))
    return history.split("\n")[1:2] == [HISTORY_COMMAND] and listed.issuperset(prefix.list_dists())


def is_working(prefix: Prefix, micromamba: bool) -> bool:
    return (prefix.path / get_executable_name(micromamba)).exists() and not has_stale_activate(prefix, micromamba)


def get_executable_name(micromamba: bool) -> str:
    return "bin/micromamba" if micromamba else "bin/conda"


def _inspect_installation(prefix: Prefix, call: ModuleCall[BaseParams]) -> Installation:
    backups = recover_transaction(prefix, call.check_mode)
    validate_prefix(prefix)
    marker, packages, info = read_marker(prefix), prefix.list_versions(), prefix.path / ".installer.info"
    marker.pop("files", None)  # large, and of no use to the controller
    versions = [json.loads(info.read_bytes())["version"]] if info.exists() else []
    return {
        "machine": os.uname().machine,
        "exists": prefix.meta.is_dir(),
        "working": is_working(prefix, call.params["config"]["micromamba"]) and (backups is None or not call.check_mode),
        "marker": marker,
        "versions": versions + [packages[name] for name in ("anaconda", "conda", "micromamba") if name in packages],
        "cached_blobs": call.cache.list_blobs(),
        "backups": backups or {},
    }
