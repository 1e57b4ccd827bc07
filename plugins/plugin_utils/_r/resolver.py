"""Decide which R packages a host must install. Every conflict is raised here, before the host changes."""

import graphlib
from collections.abc import Mapping

from ...module_utils._common.errors import ConflictError, FetchError, StackError
from ...module_utils._r.description import Description, Requirement, parse_version
from ...module_utils._r.inventory import InstalledPackage, Inventory, get_dependency_closure
from .._lock.fleet_lock import FleetLock
from .cran import Cran, SourcePackage, list_choice_entries

_BASE_PACKAGES = (
    "base compiler datasets graphics grDevices grid methods parallel splines stats stats4 tcltk tools utils"
)
# An R of unknown version, with the packages that every R has at a version that meets any minimum.
BARE_R = Inventory("", {name: InstalledPackage(name, "999", "", "") for name in _BASE_PACKAGES.split()})


class Resolver:
    """Like `install.packages`, it keeps an installed dependency that meets the requirements."""

    def __init__(self, cran: Cran, pins: Mapping[str, str | None], inventory: Inventory, fleet_lock: FleetLock) -> None:
        self._cran, self._pins, self._inventory, self._fleet_lock = cran, pins, inventory, fleet_lock
        self._installed = inventory.packages
        self._selected: dict[str, SourcePackage] = {}
        self._visited: set[str] = set()
        self._relinked: set[str] = set()
        self.warnings: list[str] = []

    def resolve(self) -> list[SourcePackage]:
        """Return the packages to install, dependencies first."""
        previous = None
        while previous != (self._selected, self._relinked):  # a change brings other requirements and consumers
            previous = (dict(self._selected), set(self._relinked))
            self._visited, self.warnings = set(), []
            for name in self._pins:
                self._visit(Requirement(name), "the task")
            for name in sorted(self._installed):
                self._relink(self._installed[name])
        self._selected = {name: package for name, package in self._selected.items() if name in self._visited}
        self._check_dependents()
        for name in self._visited if self._fleet_lock.options.update else ():  # export the installed ones too
            for entry in list_choice_entries(self._fleet_lock, name, self._inventory.r_version):
                self._fleet_lock.retain(entry)
        return self._sort_selected()

    def get_linked_versions(self, package: Description) -> dict[str, str]:
        return {item.name: self._packages[item.name].version for item in package.link_requirements}

    @property
    def _packages(self) -> Mapping[str, Description]:
        """The packages that the host will have."""
        return {**self._installed, **self._selected}

    def _visit(self, requirement: Requirement, dependent: str) -> None:
        name = requirement.name
        fixed_version = self._inventory.r_version if name == "R" else self._pins.get(name)
        if fixed_version and not requirement.accepts(fixed_version):
            raise _build_conflict(dependent, requirement, fixed_version)
        if name == "R":
            return
        self._select(requirement, dependent)
        if name not in self._visited:
            self._visited.add(name)
            for dependency in self._get_requirements(name):
                self._visit(dependency, str(self._packages[name]))

    def _select(self, requirement: Requirement, dependent: str) -> None:
        name, pin = requirement.name, self._pins.get(requirement.name)
        current = self._selected.get(name) or self._installed.get(name)
        if pin:
            requirement = Requirement(name, "==", pin)
        if current is None or not requirement.accepts(current.version) or self._contradicts_conda(name):
            self._require_no_conda_owner(name, f"{name}={pin}" if pin else f"{requirement}, for {dependent}")
            if pin:
                self._selected[name] = self._cran.fetch_package(name, pin)
            else:
                self._selected[name] = self._cran.choose_package(
                    requirement, self._inventory.r_version, self._fleet_lock
                )
        elif name not in self._selected and self._needs_repair(self._installed[name]):
            try:
                self._select_installed_version(name)
            except StackError as error:
                reason = f"{self._inventory.load_errors[name]}\n{error.summary}: {error.reason}"
                raise FetchError(f"Cannot reinstall {current}, which does not load", reason, error.next_step) from error

    def _contradicts_conda(self, name: str) -> bool:
        """Return whether the pin differs from conda's record, even if conda's files are already overwritten."""
        owner, pin = self._inventory.conda_owners.get(name), self._pins.get(name)
        return bool(owner and pin and parse_version(owner.rsplit("-", 2)[1].replace("_", "-")) != parse_version(pin))

    def _require_no_conda_owner(self, name: str, request: str) -> None:
        if owner := self._inventory.conda_owners.get(name):
            raise ConflictError(
                f"Cannot install the R package {request}",
                f"the conda package {owner} owns {self._inventory.target_library}/{name}",
                "Change the conda package's version instead, or remove it from the environment.",
            )

    def _select_installed_version(self, name: str) -> None:
        self._selected[name] = self._cran.fetch_package(name, self._pins.get(name) or self._installed[name].version)

    def _needs_repair(self, package: InstalledPackage) -> bool:
        """An unmanaged package is left in place if a missing dependency explains its load error."""
        if package.name not in self._inventory.load_errors or package.name in self._inventory.conda_owners:
            return False
        required = get_dependency_closure([package.name], self._installed) - {"R"}
        return package.is_managed or required <= self._installed.keys()

    def _get_requirements(self, name: str) -> list[Requirement]:
        """The requirements of a package that another package manager installed are ignored while it loads."""
        if name in self._selected:
            return self._selected[name].runtime_requirements + self._selected[name].link_requirements
        if self._is_replaceable(self._installed[name]) or name in self._inventory.load_errors:
            return self._installed[name].runtime_requirements
        return []

    def _is_replaceable(self, package: InstalledPackage) -> bool:
        return package.library == self._inventory.target_library and package.name not in self._inventory.conda_owners

    def _relink(self, consumer: InstalledPackage) -> None:
        """Rebuild `consumer` at its version if it was compiled against another build of a LinkingTo package."""
        providers = [item.name for item in consumer.link_requirements]
        changing = [name for name in providers if self._is_version_changing(name) or name in self._relinked]
        outdated = changing or [name for name in providers if self._has_changed(name, consumer)]
        if not outdated:
            return
        reason = f"{consumer} in {consumer.library} must be rebuilt against {self._packages[outdated[0]]}"
        if consumer.name not in self._selected:
            if not self._is_replaceable(consumer):
                self.warnings.append(f"{reason}, but another package manager or library holds it.")
                return
            try:
                self._select_installed_version(consumer.name)
            except StackError as error:
                if changing or consumer.is_managed:
                    raise FetchError(reason, f"{error.summary}: {error.reason}", error.next_step) from error
                self.warnings.append(f"{reason}, but its source is unavailable.")
                return
        self._relinked.add(consumer.name)
        self._visit(Requirement(consumer.name), reason)

    def _is_version_changing(self, name: str) -> bool:
        selected, installed = self._selected.get(name), self._installed.get(name)
        return bool(selected and installed and parse_version(selected.version) != parse_version(installed.version))

    def _has_changed(self, provider: str, consumer: InstalledPackage) -> bool:
        """Return whether `provider` changed since `consumer` was built. Without a manifest, build times decide."""
        if provider not in self._packages:
            return False
        if consumer.linked_versions is not None:
            return consumer.linked_versions.get(provider) != self._packages[provider].version
        is_candidate = consumer.name in self._visited and self._is_replaceable(consumer) and provider in self._installed
        return is_candidate and self._installed[provider].build_time > consumer.build_time

    def _check_dependents(self) -> None:
        """Reject a new version that an installed package does not accept."""
        for package in self._packages.values():
            for requirement in package.runtime_requirements:
                if self._is_version_changing(requirement.name):
                    version = self._selected[requirement.name].version
                    if not requirement.accepts(version):
                        raise _build_conflict(f"the installed {package}", requirement, version)

    def _sort_selected(self) -> list[SourcePackage]:
        graph = {name: [item.name for item in self._get_requirements(name)] for name in sorted(self._visited)}
        try:
            order = list(graphlib.TopologicalSorter(graph).static_order())
        except graphlib.CycleError as error:
            cycle = " -> ".join(error.args[1])
            raise ConflictError(
                "Cannot install the R packages", f"cyclic dependency {cycle}", "Change a pin."
            ) from error
        return [self._selected[name] for name in order if name in self._selected]


def _build_conflict(dependent: str, requirement: Requirement, version: str) -> StackError:
    return ConflictError(
        "Conflicting R packages",
        f"{dependent} requires {requirement}, not {version}",
        f"Use a suitable version of {requirement.name}, or pin another version of the package that requires it.",
    )
