"""The packages of an R installation, as the host reports them to the controller."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Optional

from .._common.errors import VerificationError
from .._environment.prefix import Prefix
from .description import Description, get_description_values, parse_fields
from .manifest import read_linked_versions


@dataclass(frozen=True)
class InstalledPackage(Description):
    library: str = ""
    build_time: str = ""
    linked_versions: Optional[dict[str, str]] = None  # of its LinkingTo packages at build time; None if unmanaged

    @property
    def is_managed(self) -> bool:
        return self.linked_versions is not None


@dataclass
class Inventory:
    r_version: str
    packages: dict[str, InstalledPackage]  # the first copy of each on the search path
    target_library: str = ""
    load_errors: dict[str, str] = field(default_factory=dict)
    conda_owners: dict[str, str] = field(default_factory=dict)  # name-version-build, by package in target_library
    interrupted: list[str] = field(default_factory=list)  # packages whose killed installation is rolled back
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Inventory":
        packages = {name: InstalledPackage(**package) for name, package in data["packages"].items()}
        return cls(**{**data, "packages": packages})

    def require_loadable(self) -> None:
        for name, error in self.load_errors.items():
            next_step = f"Repair conda's {self.conda_owners[name]}." if name in self.conda_owners else "Fix that error."
            raise VerificationError(f"The R package {name} does not load", error, next_step)


def read_package(directory: Path, library: Path) -> Optional[InstalledPackage]:
    """Return None unless `directory` holds an installed package that the user can read."""
    try:
        (directory / "Meta/package.rds").stat()
        fields = parse_fields((directory / "DESCRIPTION").read_bytes())
    except OSError:
        return None
    build_time = "".join(re.findall(r"\d{4}-\d\d-\d\d [\d:]{8}", fields.get("Built", "")))
    return InstalledPackage(*get_description_values(fields), str(library), build_time, read_linked_versions(directory))


def read_packages(libraries: Iterable[Path], overrides: Mapping[Path, Path]) -> dict[str, InstalledPackage]:
    """Return the first copy of each package. `overrides` maps a package's directory to the one to read instead."""
    packages: dict[str, InstalledPackage] = {}
    for library in libraries:
        for directory in {*library.glob("*"), *(path for path in overrides if path.parent == library)}:
            package = read_package(overrides.get(directory, directory), library)
            if package and package.name == directory.name:
                packages.setdefault(package.name, package)
    return packages


def get_dependency_closure(names: Iterable[str], packages: Mapping[str, Description]) -> set[str]:
    """Return `names` and all that they require at run time, installed or not."""
    closure, queue = set(), list(names)
    while queue:
        name = queue.pop()
        if name not in closure and name in packages:
            queue += [requirement.name for requirement in packages[name].runtime_requirements]
        closure.add(name)
    return closure


def read_conda_owners(prefix: Prefix) -> dict[str, str]:
    """Return the conda package that owns each R package in `prefix`.

    A regular expression finds them several times faster than parsing the records, which list every file.
    """
    pattern = re.compile(rb'"lib/R/library/([\w.]+)/DESCRIPTION"')
    return {
        name.decode(): entry
        for entry in prefix.list_dists()
        for name in pattern.findall((prefix.meta / f"{entry}.json").read_bytes())
    }
