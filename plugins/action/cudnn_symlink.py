# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Validate the options of cudnn_symlink on the controller, which has the catalog of versions."""

from ..module_utils._common.protocol import Result
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._executor.operation import Operation


class CudnnSymlink(Operation):
    module = "cudnn_symlink"

    def apply(self) -> Result:
        return self.context.run_module(
            "cudnn_symlink", self.context.action._task.args
        )  # `options` has paths expanded for the controller


class ActionModule(OperationAction):
    operation = CudnnSymlink
