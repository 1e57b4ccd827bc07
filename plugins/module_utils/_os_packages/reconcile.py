"""The host functions of os_packages."""

import os
from typing import TypedDict

from .._common.cache import ArtifactRef
from .._common.changes import Changes
from .._common.protocol import ModuleCall, Result
from .._facts.records import OsInfo
from .._facts.system import read_os_info
from .install import PackageInspection, install_missing, install_package_file, is_file_installed
from .manager import create_manager
from .offline import OfflineRepository, use_offline_repository
from .selection import Packages, select_for_os


class PackageRequest(TypedDict):
    """Its digest is the key of a stored offline repository."""

    names: Packages
    by_os: dict[str, Packages]
    files: list[ArtifactRef]


class PackageParams(TypedDict):
    request: PackageRequest
    env: dict[str, str]
    offline_repository: OfflineRepository


def select_packages(request: PackageRequest, os_info: OsInfo, machine: str) -> Packages:
    return {**request["names"], **(select_for_os(request["by_os"], os_info, machine) or {})}


def inspect_packages(call: ModuleCall[PackageParams]) -> PackageInspection:
    result, blobs = _reconcile(call, Changes(check_mode=True), {})
    return {
        "result": result,
        "is_up_to_date": not result["changed"],
        "required_blobs": blobs,
        "cached_blobs": call.cache.list_blobs() if result["changed"] else [],
    }


def install_packages(call: ModuleCall[PackageParams]) -> Result:
    return _reconcile(call, Changes(call.check_mode), call.params["offline_repository"])[0]


def _reconcile(
    call: ModuleCall[PackageParams], changes: Changes, repository: OfflineRepository
) -> tuple[Result, list[ArtifactRef]]:
    """Return the result, and the package files that were missing."""
    request, os_info = call.params["request"], read_os_info()
    manager = create_manager(os_info["package_manager"], call.params["env"])
    packages = select_packages(request, os_info, os.uname().machine)
    blobs = [blob for blob in request["files"] if not is_file_installed(manager, blob)]
    missing = [*(blob["name"] for blob in blobs), *manager.list_missing(packages)]
    if missing:
        with use_offline_repository(repository, manager, call.cache):
            for blob in blobs:
                install_package_file(manager, blob, call.cache, changes)
            install_missing(manager, packages, changes)
    return changes.result(missing=missing), blobs
