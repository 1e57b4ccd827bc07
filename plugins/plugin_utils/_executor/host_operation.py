"""`HostOperation`, an operation that needs nothing from the controller but its options."""

from collections.abc import Callable
from typing import Any, ClassVar

from ...module_utils._common.protocol import ModuleCall, Result
from .._ansible.context import HostCall
from .operation import Operation


class HostOperation(Operation[None]):
    """Calls `host_function` with the options. The same call in check mode is the inspection."""

    host_function: ClassVar[Callable[[ModuleCall[Any]], Result]]

    def build_inspection(self) -> HostCall:
        return HostCall(type(self).host_function, self.options, expected={"changed": False})

    def inspect(self, reply: Result) -> Result | None:
        return None if reply["changed"] else reply

    def apply(self) -> Result:
        return self.context.call(type(self).host_function, self.options)

    def prefetch(self) -> Result:
        return {}
