"""Read from a host's facts which versions it has outside any environment."""

from collections.abc import Mapping
from typing import Any

from ....module_utils._common.versions import parse_version
from ..._catalog.catalog import Catalog

Facts = Mapping[str, Any]


def list_nvidia_versions(facts: Facts) -> dict[str, list[str]]:
    """Return the installed versions of each NVIDIA component, newest first."""
    driver = facts["driver"]
    installed = {
        "driver": [driver["installed"] or driver["version"]],
        "kernel_module": [driver["module"]],
        "cuda": [toolkit["version"] for toolkit in facts["toolkits"]],
        **{name: [library["version"] for library in _list_system_libraries(facts, name)] for name in ("cudnn", "nccl")},
    }
    return {
        component: sorted(filter(None, versions), key=parse_version, reverse=True)
        for component, versions in installed.items()
    }


def find_library_directories(facts: Facts, name: str, version: str | None) -> list[str]:
    """Return the directories that hold `version` of the library `name`, which is cudnn or nccl."""
    return [library["lib"] for library in _list_system_libraries(facts, name) if library["version"] == version]


def get_system_gcc(facts: Facts, catalog: Catalog) -> str | None:
    """Return the version of the system's default gcc, whether or not it is installed yet."""
    return facts["gcc"] or catalog.get_table("systems").get(facts["os"]["name"], {}).get("gcc") or None


def _list_system_libraries(facts: Facts, name: str) -> list[Facts]:
    return [library for library in facts[name] if library.get("layout") not in ("pip", "conda")]
