# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Give the pure planner its inputs: the host's variables and its facts."""

from ..module_utils._common.protocol import Result
from ..plugin_utils import _catalog as catalog
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._executor.operation import Operation
from ..plugin_utils._executor.planning import gathered_facts, plan_variables, saved_facts
from ..plugin_utils._planner.planner import build_plan

catalog.preload()


class StackPlan(Operation):
    module = "stack_plan"

    def apply(self) -> Result:
        variables = plan_variables(self.context, self.options["overrides"])
        facts = self.options["facts"] or (
            saved_facts(self.context) if self.options["saved_facts"] else gathered_facts(self.context)
        )
        result = {"changed": False, "plan": build_plan(variables, facts)}
        return result if self.options["facts"] else {**result, "ansible_facts": {"gpu": facts}}


class ActionModule(OperationAction):
    operation = StackPlan
