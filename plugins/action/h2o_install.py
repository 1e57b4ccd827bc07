# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The controller's side of h2o_install."""

from typing import Any

from ..module_utils._common.changes import Changes
from ..module_utils._common.errors import StackError
from ..module_utils._common.protocol import Result
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._catalog.catalog import Catalog
from ..plugin_utils._executor.operation import Operation
from ..plugin_utils._h2o.release import Release
from ..plugin_utils._h2o.sources import Sources


class H2OInstall(Operation):
    module = "h2o_install"

    def apply(self) -> Result:
        release, clients = self._release(self.options), _clients(self.options)
        request = {
            "version": release.version,
            "dest": self.options["dest"],
            "java": self.options["java"],
            "clients": clients,
        }
        host = self.context.call_step("inspect", request)
        if host["java"]:
            release.require_java(self.options["java"], host["java"])

        sources = Sources(self.context, release, self.options)
        wanted = {"jar": sources.part("jar")["sha256"], **dict.fromkeys(clients, release.version)}
        parts = {name: sources.part(name) for name in wanted if host["found"].get(name) != wanted[name]}
        changes = Changes(self.context.check_mode)
        for name in host["recovered"]:
            changes.record(f"H2O installation for {clients[name]}", "interrupted", "rolled back")
        for name in parts:
            if owner := host["conda_owners"].get(name):
                raise StackError(
                    f"Cannot install H2O {release.version} for {clients[name]}",
                    f"the conda package {owner} owns that client",
                    "Remove the conda package from the environment, or use its version.",
                )
            subject = f"H2O for {clients[name]}" if name in clients else host["path"]
            changes.record(subject, host["found"].get(name), wanted[name])
        warnings = host["notices"]
        if parts and not self.context.check_mode:
            warnings += self.context.call_step("install", dict(request, parts=parts), parts.values(), host["held"])[
                "notices"
            ]
        for warning in dict.fromkeys(warnings):
            self.context.warn(warning)
        return changes.result(jar={"path": host["path"], "sha256": wanted["jar"]}, openjdk=release.era["openjdk"])

    def prefetch(self) -> Result:
        release = self._release(self.options)
        sources = Sources(self.context, release, self.options)
        parts = {name: sources.part(name) for name in ("jar", *_clients(self.options))}
        return {"jar": {"path": "", "sha256": parts["jar"]["sha256"]}, "openjdk": release.era["openjdk"]}

    def _release(self, options: dict[str, Any]) -> Release:
        return Release(options["version"], Catalog(self.context.get_variable("stack_catalogue")))


def _clients(options: dict[str, Any]) -> dict[str, str]:
    programs = {"r": options["rscript"], "python": options["python"]}
    return {name: program for name, program in programs.items() if program}


class ActionModule(OperationAction):
    operation = H2OInstall
