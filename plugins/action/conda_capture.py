# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""conda_capture on the controller."""

import posixpath
from typing import Any

from ..module_utils._common.errors import StackError
from ..module_utils._common.protocol import Result
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._ansible.options import to_builtin
from ..plugin_utils._conda.task import CondaEnv
from ..plugin_utils._executor.operation import Operation
from ..plugin_utils._store.namespaces import Namespace


class CondaCapture(Operation):
    module = "conda_capture"

    def apply(self) -> Result:
        if self.options["target"] and not self.options["target"].startswith("/"):
            raise StackError(
                f"Cannot pack for {self.options['target']}", "it is no absolute path", "Spell it out from /."
            )
        # A whole fleet may delegate this task to one host, which should not read its files once for each of them.
        asked = [
            self.context.run_id,
            self.context.delegate or self.context.task_vars["inventory_hostname"],
            self.options["prefix"],
        ]
        source = self.context.store.get_or_create(
            Namespace.CAPTURE_INSPECTIONS, asked, lambda: to_builtin(self.context.call_step("survey", self.options))
        )
        target = posixpath.normpath(self.options["target"] or source["prefix"])
        key = [source["prefix"], source["content"], target]
        packed = self.context.store.get_value(Namespace.CAPTURES, key)
        result = {"changed": packed is None, "prefix": source["prefix"], "target": target}
        for mount_point in source["mount_points"]:
            self.context.warn(f"{mount_point} is a mount point, so the archive does not include it.")
        if packed is None and self.context.check_mode:
            return result | {"archive": None, "checksum": None}
        packed = self.context.store.get_or_create(Namespace.CAPTURES, key, lambda: self._pack(source, target))
        for folder in source["outside"]:
            self.context.warn(f"The editable package in {folder} is outside the environment, so it does not travel.")
        if packed["unmoved"]:
            self.context.warn(f"These data files still name {source['prefix']}: {', '.join(packed['unmoved'])}")
        return result | {
            "archive": str(self.context.store.path(packed["archive"])),
            "checksum": packed["archive"]["sha256"],
        }

    def _pack(self, source: dict[str, Any], target: str) -> dict[str, Any]:
        wanted = {"prefix": f"{source['cache']}/tools/conda-pack", "packages": ["conda-pack>=0.7"]}
        tool = CondaEnv(self.context, wanted).apply()["prefix"]
        made = to_builtin(self.context.call_step("pack", {"prefix": source["prefix"], "target": target, "tool": tool}))
        archive = self.context.collect_blob(made["archive"])
        self.context.call_step("forget", {"archive": archive})
        if target == source["prefix"]:
            self.context.store.put_value(Namespace.CAPTURE_ORIGINALS, archive["sha256"], {"content": source["content"]})
        return {"archive": archive, "unmoved": made["unmoved"]}


class ActionModule(OperationAction):
    operation = CondaCapture
