# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""conda_export on the controller."""

import os

from ..module_utils._common.changes import Changes, read_exact_text
from ..module_utils._common.managed_files import describe_backups, move_to_backup
from ..module_utils._common.protocol import Result
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._ansible.options import to_builtin
from ..plugin_utils._executor.operation import Operation


class CondaExport(Operation):
    module = "conda_export"

    def apply(self) -> Result:
        from ..plugin_utils._conda.export import render_explicit_lock

        found = to_builtin(self.context.call_step("export", self.options))
        text, left_out = render_explicit_lock(found["records"], found["pip"])
        for name in left_out:
            self.context.warn(f"The lock leaves out {name}, which was installed from a file or folder on the host.")
        dest, changes = (
            self.context.base_directory / os.path.expanduser(self.options["dest"]),
            Changes(self.context.check_mode),
        )
        if dest.is_file() and (old_text := read_exact_text(dest)) and "@EXPLICIT" not in old_text.split():
            move_to_backup(dest, changes)
        for warning in describe_backups(changes):
            self.context.warn(warning)
        changes.write(dest, text)
        self.context.store.record_lock_path(dest)
        return changes.result(dest=str(dest), left_out=left_out)


class ActionModule(OperationAction):
    operation = CondaExport
