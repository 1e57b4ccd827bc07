# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The controller's side of powerai_license, which alone can see stack_accept_licenses."""

from ..module_utils._common.errors import StackError
from ..module_utils._common.protocol import Result
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._ansible.settings import accepts
from ..plugin_utils._executor.operation import Operation


class PoweraiLicense(Operation):
    module = "powerai_license"

    def apply(self) -> Result:
        self.prefetch()
        return self.context.call_step("accept", {"home": self.options["home"]})

    def prefetch(self) -> Result:
        if not accepts(self.context.settings.licenses, "ibm"):
            raise StackError(
                "Cannot accept PowerAI's licence",
                "only you can",
                "Read it, then add the line `stack_accept_licenses: [ibm]`.",
            )
        return {}


class ActionModule(OperationAction):
    operation = PoweraiLicense
