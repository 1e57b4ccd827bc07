"""The operation of r_packages."""

from functools import cached_property

from ...module_utils._common.changes import Changes
from ...module_utils._common.protocol import Result
from ...module_utils._r.description import Requirement
from ...module_utils._r.inventory import Inventory
from ...module_utils._r.packages import InspectParams, InstallParams, PackageSource, inspect_packages, install_packages
from .._ansible.context import HostCall
from .._executor.operation import Operation
from .._executor.preview import Preview
from .cran import Cran, parse_pins
from .preview import preview_packages
from .resolver import BARE_R, Resolver


class RPackages(Operation[None]):
    module = "r_packages"

    def build_inspection(self) -> HostCall:
        return HostCall(inspect_packages, self._params)

    def inspect(self, reply: Result) -> Result | None:
        if not reply["inventory"]:
            return None
        inventory = Inventory.from_dict(reply["inventory"])
        # The resolver downloads what it selects, so the evident cases are decided first.
        if inventory.interrupted or inventory.load_errors or not self._has_pinned_versions(inventory):
            return None
        resolver = Resolver(Cran(self.context.store), self._pins, inventory, self.context.fleet_lock)
        if resolver.resolve():
            return None
        self.context.warn(*inventory.warnings, *resolver.warnings)
        return self._build_result(Changes(check_mode=True), inventory)

    def apply(self) -> Result:
        changes = Changes(self.context.check_mode)
        reply = self.context.call(inspect_packages, self._params)
        if not reply["inventory"]:
            for name, pin in self._pins.items():
                changes.record(name, None, pin or "installed")
            return changes.result(packages={})

        inventory = Inventory.from_dict(reply["inventory"])
        self.context.warn(*inventory.warnings)
        packages = self._resolve_packages(inventory)
        _record_changes(changes, inventory, packages)
        if not packages:
            inventory.require_loadable()
        elif not self.context.check_mode:
            files = [package["file"] for package in packages]
            params = InstallParams(**self._params, packages=packages)
            inventory = Inventory.from_dict(self.context.call(install_packages, params, files, reply["cached_blobs"]))
            self.context.warn(*inventory.warnings)
        return self._build_result(changes, inventory)

    def preview(self, state: object) -> Preview:
        return preview_packages(self.context, self._pins)

    def prefetch(self) -> Result:
        self._resolve_packages(BARE_R)
        return {}

    @cached_property
    def _pins(self) -> dict[str, str | None]:
        return parse_pins(self.options["packages"])

    @property
    def _params(self) -> InspectParams:
        return {"rscript": self.options["rscript"], "names": list(self._pins)}

    def _has_pinned_versions(self, inventory: Inventory) -> bool:
        return all(
            name in inventory.packages
            and (not pin or Requirement(name, "==", pin).accepts(inventory.packages[name].version))
            for name, pin in self._pins.items()
        )

    def _resolve_packages(self, inventory: Inventory) -> list[PackageSource]:
        resolver = Resolver(Cran(self.context.store), self._pins, inventory, self.context.fleet_lock)
        packages = resolver.resolve()
        self.context.warn(*resolver.warnings)
        return [
            PackageSource(
                name=package.name,
                version=package.version,
                file=package.file,
                linked_versions=resolver.get_linked_versions(package),
            )
            for package in packages
        ]

    def _build_result(self, changes: Changes, inventory: Inventory) -> Result:
        versions = {name: inventory.packages[name].version for name in self._pins if name in inventory.packages}
        return changes.result(r=inventory.r_version, packages=versions)


def _record_changes(changes: Changes, inventory: Inventory, packages: list[PackageSource]) -> None:
    for name in inventory.interrupted:
        changes.record(f"{name} installation", "interrupted", "rolled back")
    for package in packages:
        name, version = package["name"], package["version"]
        installed = inventory.packages.get(name)
        before = installed.version if installed and name not in inventory.load_errors else None
        changes.record(name, before, f"{version} (rebuilt)" if before == version else version)
        if installed and installed.library == inventory.target_library and not installed.is_managed:
            changes.record(f"{installed.library}/{name}", "unmanaged", f"moved to {installed.library}/.gpufleet")
