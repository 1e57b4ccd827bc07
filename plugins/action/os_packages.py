# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The controller's side of os_packages."""

import re
from typing import Any

from ..module_utils._common.errors import StackError
from ..module_utils._common.protocol import Result
from ..module_utils._os_packages.install import for_system
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._executor.operation import Operation
from ..plugin_utils._os_packages.depots import Depots
from ..plugin_utils._os_packages.twin import Twin

# A closing "-" would ask apt to remove the package, and an opening one would be an option.
_SPEC = re.compile(r"([A-Za-z0-9](?:[\w.+-]*[\w+])?)(?:=(\w[\w.+:~*-]*))?", re.ASCII)


class OsPackages(Operation):
    module = "os_packages"

    def apply(self) -> Result:
        request = self._request(self.options)
        env = {name: str(value) for name, value in self.options["env"].items()}
        data = {**request, "env": env, "depot": Depots(self.context, request).for_host()}
        result = self.context.call_step("ensure", data)
        return self.context.call_step("ensure", data, result["needs"]) if "needs" in result else result

    def prefetch(self) -> Result:
        request = self._request(self.options)
        wanted = request["names"] | (
            for_system(request["by_os"], self.context.facts["os"], self.context.facts["machine"]) or {}
        )

        def fill(twin: Twin) -> None:
            for file in request["files"]:
                twin.install_file(self.context.store.path(file))
            twin.fetch(wanted)

        if wanted:
            Depots(self.context, request).gather(request, [([name], version) for name, version in wanted.items()], fill)
        return {"missing": []}

    def _request(self, options: dict[str, Any]) -> dict[str, Any]:
        return {
            "names": parse_packages(options["names"]),
            "by_os": {system: parse_packages(specs) for system, specs in options["by_os"].items()},
            "files": [self.context.fetch(options["src"], options["checksum"])] if options["src"] else [],
        }


def parse_packages(specs: Any) -> dict[str, str | None]:
    """Turn a list of `name` and `name=version` into names with versions."""
    if not isinstance(specs, list):
        raise StackError(f"Cannot use '{specs}' as packages", "it is no list", "Write it like [git, unzip].")
    wanted = {}
    for spec in specs:
        parts = _SPEC.fullmatch(str(spec))
        if not parts:
            raise StackError(f"Cannot install '{spec}'", "it is no package name", "Write name, or name=version.")
        wanted[parts[1]] = parts[2]
    return wanted


class ActionModule(OperationAction):
    operation = OsPackages
