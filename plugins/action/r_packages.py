# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The controller's side of r_packages."""

from collections.abc import Iterable
from typing import Any

from ..module_utils._common.changes import Changes
from ..module_utils._common.protocol import Result
from ..module_utils._r.inventory import Inventory
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._executor.operation import Operation
from ..plugin_utils._r.cran import Cran, parse_pins
from ..plugin_utils._r.resolver import BARE_R, Resolver


class RPackages(Operation):
    module = "r_packages"

    def apply(self) -> Result:
        pins = parse_pins(self.options["packages"])
        params = {"rscript": self.options["rscript"], "names": list(pins)}
        changes = Changes(self.context.check_mode)
        host = self.context.call_step("inspect", params)
        if not host["inventory"]:  # check mode, and an earlier task has yet to install R
            for name, pin in pins.items():
                changes.record(name, None, pin or "installed")
            return changes.result(packages={})

        inventory = Inventory.from_dict(host["inventory"])
        warnings = inventory.warnings
        self._add_warnings(warnings)
        packages = self._resolve(pins, inventory)
        _record_changes(changes, inventory, packages)
        if not packages:
            inventory.require_loadable()
        elif not self.context.check_mode:
            files = [package["file"] for package in packages]
            result = self.context.call_step("install", dict(params, packages=packages), files, host["held"])
            inventory = Inventory.from_dict(result["inventory"])
            self._add_warnings(warning for warning in inventory.warnings if warning not in warnings)
        versions = {name: inventory.packages[name].version for name in pins if name in inventory.packages}
        return changes.result(r=inventory.r_version, packages=versions)

    def prefetch(self) -> Result:
        self._resolve(parse_pins(self.options["packages"]), BARE_R)
        return {}

    def _resolve(self, pins: dict[str, str | None], inventory: Inventory) -> list[dict[str, Any]]:
        cran = Cran(self.context.store)
        resolver = Resolver(cran, pins, inventory)
        packages = resolver.resolve()
        if not cran.save_choices():  # a concurrent host chose first
            return self._resolve(pins, inventory)
        self._add_warnings(resolver.warnings)
        return [dict(vars(package), linked_versions=resolver.get_linked_versions(package)) for package in packages]

    def _add_warnings(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            self.context.warn(warning)


def _record_changes(changes: Changes, inventory: Inventory, packages: list[dict[str, Any]]) -> None:
    for name in inventory.interrupted:
        changes.record(f"{name} installation", "interrupted", "rolled back")
    for package in packages:
        name, version = package["name"], package["version"]
        installed = inventory.packages.get(name)
        before = installed.version if installed and name not in inventory.load_errors else None
        changes.record(name, before, f"{version} (rebuilt)" if before == version else version)
        if installed and installed.library == inventory.target_library and not installed.is_managed:
            changes.record(f"{installed.library}/{name}", "unmanaged", f"moved to {installed.library}/.gpufleet")


class ActionModule(OperationAction):
    operation = RPackages
