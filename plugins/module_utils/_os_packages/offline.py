"""A host's side of the air gap: report the package state, and install from the repository that was built for it."""

import base64
import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypedDict

from .._common.cache import ArtifactRef, Cache
from .._common.protocol import ModuleCall
from .._facts.system import read_os_info
from .manager import PackageManager, create_manager

# The packages that one host is missing, and their index, by relative path.
OfflineRepository = Mapping[str, ArtifactRef]


class PackageState(TypedDict, total=False):
    """It is empty if the host has no supported package manager."""

    files: dict[str, str]  # source entries, keys and pins in Base64, by path
    installed: dict[str, str]
    relations: Any


def read_package_state(_call: ModuleCall[None]) -> PackageState:
    """The state includes no password file, and no file that could make a package manager run a command."""
    if not (manager_name := read_os_info()["package_manager"]):
        return {}
    manager = create_manager(manager_name)
    paths = [path for path in manager.sources.list_portable_files() if os.access(path, os.R_OK)]
    return {
        "files": {str(path): base64.b64encode(path.read_bytes()).decode() for path in paths},
        "installed": manager.list_installed(),
        "relations": manager.read_relations(),
    }


@contextlib.contextmanager
def use_offline_repository(repository: OfflineRepository, manager: PackageManager, cache: Cache) -> Iterator[None]:
    """Restrict `manager` to `repository` and those on the host's disk, unless `repository` is empty."""
    if not repository:
        yield
        return
    with tempfile.TemporaryDirectory() as directory:
        manager.offline_directory = Path(directory)
        for name, blob in repository.items():
            Path(directory, name).parent.mkdir(exist_ok=True)
            Path(directory, name).symlink_to(cache.path(blob))
        yield
    for blob in repository.values():
        cache.evict(blob)
