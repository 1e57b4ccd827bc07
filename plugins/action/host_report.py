# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Get a host's facts, plan and state, from the host or from saved files, and compare them."""

from typing import Any

from ..module_utils._common.errors import StackError
from ..module_utils._common.files import read_document, write_document
from ..module_utils._common.protocol import Result
from ..module_utils._state.host_state import FORMAT, read_host_state
from ..module_utils._verify.checks import redact_outcome
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._ansible.options import to_builtin
from ..plugin_utils._ansible.settings import DEFAULT_ROOT
from ..plugin_utils._executor.operation import Operation
from ..plugin_utils._executor.planning import gathered_facts, get_output_file, plan_variables, saved_facts, saved_file
from ..plugin_utils._planner.planner import build_plan
from ..plugin_utils._report.environments import environment_drift
from ..plugin_utils._report.host import describe


class HostReport(Operation):
    module = "host_report"

    def apply(self) -> Result:
        facts = saved_facts(self.context) if self.options["saved_facts"] else gathered_facts(self.context)
        plan, refusal, drift = None, None, []
        try:
            plan = build_plan(plan_variables(self.context, {}), facts)
        except StackError as error:
            refusal = str(error)
        state = self._saved_state() if self.options["saved_facts"] else self._state(plan, facts)
        try:
            drift = environment_drift(self.context, plan["envs"], facts, state["envs"]) if plan and state else []
        except StackError as error:
            refusal = str(error)
        return {"changed": False, "host": describe(facts, plan, refusal, state, drift)}

    def _state(self, plan: dict[str, Any] | None, facts: dict[str, Any]) -> dict[str, Any]:
        question: Any = {
            "root": plan["root"] if plan else self.context.get_variable("stack_root") or DEFAULT_ROOT,
            "prefixes": [env["prefix"] for env in plan["envs"]] if plan else [],
            "driver_reboot": facts["driver"].get("reboot"),
        }
        state: dict[str, Any] = to_builtin(self.context.call(read_host_state, question))
        if state["verify"]:  # 0.1.0 recorded it unmasked
            state["verify"]["checks"] = list(map(redact_outcome, state["verify"]["checks"]))
        if path := get_output_file(self.context, "state"):
            write_document(path, FORMAT, state)
        return state

    def _saved_state(self) -> dict[str, Any] | None:
        path = saved_file(self.context, "state")
        return read_document(path, FORMAT) if path else None


class ActionModule(OperationAction):
    operation = HostReport
