"""The components of a stack, and the candidate releases of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ....module_utils._common.versions import is_in_series, parse_version, truncate_version
from ..._catalog.catalog import Catalog
from ..._catalog.version_ranges import remove_upper_bound

Row = Mapping[str, Any]


class Component(NamedTuple):
    label: str
    table: str | None
    series_length: int  # how many numbers of a version identify its series
    complete: bool = False  # the table has every series, so one in a gap does not exist


# In order of priority: an earlier component gets its best release first.
COMPONENTS = {
    "wmlce": Component("PowerAI/WML CE", "wmlce", 3, complete=True),
    "tensorflow": Component("TensorFlow", "tensorflow", 2, complete=True),
    "pytorch": Component("PyTorch", "pytorch", 2, complete=True),
    "cuda": Component("CUDA", "cuda", 2, complete=True),
    "driver": Component("driver", "drivers", 1),
    "kernel_module": Component("kernel module", "kernel_modules", 1),
    "cudnn": Component("cuDNN", "cudnn", 2),
    "nccl": Component("NCCL", "nccl", 2),
    "python": Component("Python", "python", 2),
    "bazel": Component("Bazel", None, 3),
    "gcc": Component("gcc", "gcc", 1),
}


@dataclass(frozen=True, eq=False)
class Release:
    component: str
    version: str
    row: Row
    installed: str | None = None  # the full version, if the host has this release
    newer: bool = False  # than the catalog; it gets the newest row without upper bounds
    pinned: bool = False

    @property
    def exact(self) -> str:
        return self.installed or self.version

    def __str__(self) -> str:
        return f"{COMPONENTS[self.component].label} {self.exact}"


class Releases:
    def __init__(self, component: str, catalog: Catalog, installed: Sequence[str]) -> None:
        self.component = component
        self._installed = installed
        self._rows: Mapping[str, Row] = _load_rows(component, catalog)

    def list_matching(self, pin: str | None) -> list[Release]:
        """Return the releases that `pin` allows, best first."""
        unlisted = (version for version in self._installed if not self._find_series(version))
        series_length = COMPONENTS[self.component].series_length
        known = {*self._rows, *(truncate_version(version, series_length) for version in unlisted)}
        versions = [version for version in known if pin is None or _is_member(version, pin)]
        if pin is not None and not versions and self._exists(pin):
            versions = [pin]
        return sorted(map(self._build_release, versions), key=self._get_rank, reverse=True)

    def _exists(self, version: str) -> bool:
        return bool(self._find_series(version)) or self._is_newer(version) or not COMPONENTS[self.component].complete

    def _find_series(self, version: str) -> str | None:
        """Return the key of the most specific row that covers `version`."""
        return max((series for series in self._rows if _is_member(version, series)), key=len, default=None)

    def _is_newer(self, version: str) -> bool:
        return all(
            parse_version(version) > parse_version(series) and not is_in_series(version, series)
            for series in self._rows
        )

    def _build_release(self, version: str) -> Release:
        installed = next((full_version for full_version in self._installed if _is_member(full_version, version)), None)
        if self._is_newer(version):
            row = self._rows[max(self._rows, key=_get_sort_key)]
            return Release(self.component, version, _remove_upper_bounds(row), installed, newer=True)
        row = self._rows.get(self._find_series(installed or version) or "", {})
        return Release(self.component, version, row, installed)

    def _get_rank(self, release: Release) -> tuple[Any, ...]:
        """Prefer the newest release, but for gcc the closest to the system's, which is the likeliest to be packaged."""
        system_versions = self._installed if self.component == "gcc" else ()
        distances = (abs(parse_version(other)[0] - parse_version(release.version)[0]) for other in system_versions)
        return -min(distances, default=0), bool(release.row.get("preferred")), _get_sort_key(release.version)


def _get_sort_key(version: str) -> tuple[float, ...]:
    """Sort a series after its members, since it stands for the newest of them."""
    return (*parse_version(version), float("inf"))


def _is_member(version: str, series: str) -> bool:
    return is_in_series(version, series) if parse_version(series) else version == series


def _load_rows(component: str, catalog: Catalog) -> Mapping[str, Row]:
    name = COMPONENTS[component].table
    if name is None:
        tested = (row.get("tested", {}).get(component) for row in _load_rows("tensorflow", catalog).values())
        return {str(version): {} for version in tested if version}
    return dict(catalog.get_table(name))


def _remove_upper_bounds(row: Row) -> Row:
    return {
        name: remove_upper_bound(value) if name in COMPONENTS else _remove_upper_bounds(value)
        for name, value in row.items()
        if name in COMPONENTS or isinstance(value, Mapping)
    }
