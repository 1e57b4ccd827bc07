"""Find GPUs and compute capabilities in the catalog."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ....module_utils._common.errors import ParameterError
from ....module_utils._common.pci_ids import matches_pci_id
from ....module_utils._common.versions import parse_version
from ..._catalog.version_ranges import contains_version
from .releases import Row


class Gpu(NamedTuple):
    label: str
    capability: str | None
    row: Row  # empty for a GPU that the catalog does not know


def identify_gpus(devices: Sequence[Mapping[str, Any]], table: Mapping[str, Row]) -> list[Gpu]:
    """Return one entry per GPU model in `devices`. The driver's compute capability overrides that of the PCI ID."""
    gpus = {}
    for device in devices:
        pci_id = device["pci_id"] or "?"
        listed = (name for name, row in table.items() if any(matches_pci_id(pci_id, ids) for ids in row.get("pci", ())))
        capability = device["capability"] or next(listed, None)
        row = dict(table.get(capability or "", {}))
        for ids, model in row.get("models", {}).items():
            if matches_pci_id(pci_id, ids):
                row.update(model)
        name = device["name"] or f"GPU 10de:{pci_id}"
        label = f"the {name} ({row['generation']})" if "generation" in row else f"the {name}"
        gpus[label] = Gpu(label, capability, row)
    return list(gpus.values())


def parse_capabilities(values: Iterable[Any]) -> list[str]:
    """Validate the compute capabilities in `values`, and return them sorted."""
    names = set(map(str, values))
    for name in names:
        if not re.fullmatch(r"[0-9]+\.[0-9]", name):
            raise ParameterError("capabilities", name, "a compute capability", "Write them like ['7.0', '8.6'].")
    return sorted(names, key=parse_version)


def can_run_target(capability: str, target: str) -> bool:
    """Test whether a GPU of `capability` runs code that was compiled for `target`."""
    gpu_version, target_version = parse_version(capability), parse_version(target)
    return gpu_version[0] == target_version[0] and target_version <= gpu_version


def select_target(capability: str, cuda: str | None, table: Mapping[str, Row]) -> str:
    """Return the target to compile for: `capability`, or an older one of its family if `cuda` predates it."""
    if cuda is None or capability not in table:
        return capability
    known = (name for name, row in table.items() if contains_version(row.get("tested", {}).get("cuda", ".."), cuda))
    return max((name for name in known if can_run_target(capability, name)), key=parse_version, default=capability)
