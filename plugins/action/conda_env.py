# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""conda_env on the controller."""

from typing import ClassVar

from ..module_utils._common.protocol import Result
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._conda.task import gather_task, run_task
from ..plugin_utils._executor.operation import Operation


class CondaEnv(Operation):
    module = "conda_env"
    constraints: ClassVar = {"mutually_exclusive": [("prefix", "name")]}

    def apply(self) -> Result:
        return run_task(self.context, self.options)

    def prefetch(self) -> Result:
        return gather_task(self.context, self.options)


class ActionModule(OperationAction):
    operation = CondaEnv
