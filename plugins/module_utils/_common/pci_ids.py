"""The PCI device IDs of GPUs. An unchanged conda_env task needs them, and none of the other facts."""

from pathlib import Path


def list_driven_ids() -> list[str]:
    """Return the ID of each GPU that NVIDIA's driver uses, without reading the other devices on the bus."""
    return [path.read_text().strip()[2:] for path in Path("/sys/bus/pci/drivers/nvidia").glob("*:*/device")]


def matches_pci_id(pci_id: str, ids: str) -> bool:
    """`ids` is one ID, or a range such as 1d80-1dff."""
    first, _dash, last = str(ids).lower().partition("-")
    return first <= pci_id <= (last or first)
