# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""host_python, which runs before any module can."""

from ansible.plugins.action import VariableLayer

from ..module_utils._common.protocol import Result
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._ansible.private_python import find_python
from ..plugin_utils._executor.operation import Operation


class HostPython(Operation):
    module = "host_python"

    def apply(self) -> Result:
        # Under --check, image.yml still installs a Python into its temporary container.
        self.context.is_dry_run |= bool(self.context.get_variable("ansible_check_mode"))
        python = find_python(self.context)
        if not isinstance(python, str) and self.context.check_mode:
            name = self.context.delegate or self.context.task_vars["inventory_hostname"]
            self.context.warn(f"{name} has no usable Python yet. site.yml installs one.")
            return {"changed": True, "interpreter": None, "diff": {"before": "", "after": f"{python.home}\n"}}
        interpreter = python if isinstance(python, str) else python.install(python.home)
        if self.options["set_interpreter"] and (self.context.action._task.delegate_facts or not self.context.delegate):
            self.context.action.register_host_variables(
                {"ansible_python_interpreter": interpreter}, VariableLayer.EPHEMERAL_FACT
            )
        return {"changed": not isinstance(python, str), "interpreter": interpreter}

    def prefetch(self) -> Result:
        from ..plugin_utils._conda.bootstrap import OLDEST_PLATFORM, fetch_python

        platforms = [{**OLDEST_PLATFORM, "machine": machine} for machine in self.options["machines"] or ()]
        for platform in platforms or [self.context.facts]:
            fetch_python(self.context, platform)
        return {}


class ActionModule(OperationAction):
    operation = HostPython
