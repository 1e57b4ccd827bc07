# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Collect what the play has learnt of each host, and publish it."""

from typing import Any

from ..module_utils._common.protocol import Result
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._ansible.artifacts import publish
from ..plugin_utils._ansible.options import to_builtin
from ..plugin_utils._ansible.redaction import public
from ..plugin_utils._executor.operation import Operation


class StackArtifacts(Operation):
    module = "stack_artifacts"

    def apply(self) -> Result:
        found: dict[str, dict[str, Any]] = {"plans": {}, "refusals": {}, "verified": {}}
        for host in self.context.task_vars["ansible_play_hosts_all"]:
            known = self.context.task_vars["hostvars"][host]
            planned = known.get("__plan_result", {})
            if plan := known.get("stack_plan") or planned.get("plan") or known.get("__image_planned", {}).get("plan"):
                found["plans"][host] = public(to_builtin(plan))
            elif "msg" in planned and not planned.get("unreachable"):
                found["refusals"][host] = planned["msg"]
            if "stack_verified" in known:
                found["verified"][host] = public(to_builtin(known["stack_verified"]))
        return {"changed": False, **publish(**found)}


class ActionModule(OperationAction):
    operation = StackArtifacts
