"""The host functions of r_packages."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Optional, TypedDict

from .._common.cache import ArtifactRef
from .._common.protocol import ModuleCall
from .installation import InstallSpec, R


class InspectParams(TypedDict):
    rscript: str
    names: list[str]


class PackageSource(TypedDict):
    name: str
    version: str
    file: ArtifactRef
    linked_versions: Mapping[str, str]


class InstallParams(InspectParams):
    packages: list[PackageSource]


class InventoryReply(TypedDict):
    inventory: Optional[dict[str, Any]]  # an `Inventory`, or None in check mode if R is not installed yet
    cached_blobs: list[str]


def inspect_packages(call: ModuleCall[InspectParams]) -> InventoryReply:
    r = R(call.params["rscript"])
    inventory = asdict(r.inspect(call.params["names"], call.check_mode)) if r.exists or not call.check_mode else None
    return {"inventory": inventory, "cached_blobs": call.cache.list_blobs()}


def install_packages(call: ModuleCall[InstallParams]) -> dict[str, Any]:
    """Return the new `Inventory`."""
    specs = [
        InstallSpec(package["name"], package["version"], call.cache.path(package["file"]), package["linked_versions"])
        for package in call.params["packages"]
    ]
    return asdict(R(call.params["rscript"]).install(specs, call.params["names"], call.cache.root))
