# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""conda_clone on the controller."""

from ..module_utils._common.cache import ArtifactRef
from ..module_utils._common.protocol import Result
from ..module_utils._environment.clone import open_archive
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._ansible.options import to_builtin
from ..plugin_utils._conda.backups import report_backups
from ..plugin_utils._executor.operation import Operation
from ..plugin_utils._store.namespaces import Namespace


class CondaClone(Operation):
    module = "conda_clone"

    def apply(self) -> Result:
        archive = self.context.fetch(self.options["src"], self.options["checksum"])
        order = {"prefix": self.options["prefix"], "archive": archive, "verify": self.options["verify"]}
        original = self.context.store.get_value(Namespace.CAPTURE_ORIGINALS, archive["sha256"]) or {"content": None}
        result = to_builtin(self.context.call_step("inspect", order | {"original": original["content"]}))
        report_backups(self.context, result, result["backups"])
        occupied = result.pop("occupied")
        if result["changed"] and not self.context.check_mode:
            laid = self.context.call_step("lay", order, [archive])
            result.update({key: laid[key] for key in ("packages", "pip_packages")})
            for notice in laid["notices"]:
                self.context.warn(notice)
            report_backups(self.context, result, laid["backups"])
        elif result["changed"] and occupied:
            listing = self.context.store.get_or_create(
                Namespace.ARCHIVE_PATHS, archive["sha256"], lambda: self._list_files(archive)
            )
            preview = self.context.call_step(
                "preview", {"prefix": self.options["prefix"], "incoming": listing["paths"]}
            )
            report_backups(self.context, result, preview["backups"])
        return result

    def _list_files(self, archive: ArtifactRef) -> dict[str, list[str]]:
        with open_archive(self.context.store.path(archive)) as opened:
            return {"paths": [member.name for member in opened if not member.isdir()]}


class ActionModule(OperationAction):
    operation = CondaClone
