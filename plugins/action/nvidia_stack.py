# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The controller's side of nvidia_stack: settle versions, name packages, and send what the host asks for."""

from typing import Any

from ..module_utils._common.cache import ArtifactRef
from ..module_utils._common.protocol import Result
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._ansible.options import to_builtin
from ..plugin_utils._catalog.catalog import Catalog
from ..plugin_utils._executor.operation import Operation
from ..plugin_utils._nvidia.depot import NvidiaDepot
from ..plugin_utils._nvidia.orders import FILES, Orders
from ..plugin_utils._nvidia.repos import Repos
from ..plugin_utils._nvidia.request import from_options, from_plan
from ..plugin_utils._os_packages.depots import Depots


class NvidiaStack(Operation):
    module = "nvidia_stack"

    def apply(self) -> Result:
        host = (
            self.context.facts
            if self.options["plan"]
            else to_builtin(self.context.run_module("gpu_facts", {})["ansible_facts"]["gpu"])
        )
        orders, repos = self._orders(self.options, host)
        data = {**orders, "keys": {}, "depot": Depots(self.context, self.module).for_host()}
        result = self.context.call_step("ensure", data)
        if "needs" in result:
            keys = {name: repos.key(name) for name in result["needs_keys"]}
            result = self.context.call_step("ensure", data | {"keys": keys}, result["needs"])
        for notice in result.pop("notices"):
            self.context.warn(notice)
        return result

    def prefetch(self) -> Result:
        orders, repos = self._orders(self.options, self.context.facts)
        depot = NvidiaDepot(orders, self.context.facts, repos, self.context.store)
        Depots(self.context, self.module).gather(orders, depot.needs(), depot.fill)
        return {"reboot_required": False, "reboot_reason": None, "busy": False}

    def _orders(self, options: dict[str, Any], host: dict[str, Any]) -> tuple[dict[str, Any], Repos]:
        extensions = self.context.get_variable("stack_catalogue")
        parts, settings = from_plan(options["plan"]) if options["plan"] else from_options(options, host, extensions)
        catalog = Catalog(extensions)
        repos = Repos(host, catalog, self.context.store)
        files = {name: self._file(settings[name], settings[checksum]) for name, checksum in FILES.items()}
        return Orders(host, catalog.get_table("nvidia_packages"), settings, files, repos).for_all(parts), repos

    def _file(self, source: str | None, checksum: str | None) -> ArtifactRef | None:
        if source and "://" in source and not checksum:
            self.context.warn(f"{source} has no checksum, so its first download is trusted.")
        return self.context.fetch(source, checksum) if source else None


class ActionModule(OperationAction):
    operation = NvidiaStack
