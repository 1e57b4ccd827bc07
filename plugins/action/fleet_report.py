# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Collect all hosts' results, and write the report's files."""

import os
from pathlib import Path
from typing import Any

from ..module_utils._common.changes import Changes
from ..module_utils._common.errors import StackError
from ..module_utils._common.files import format_document
from ..module_utils._common.managed_files import describe_backups, remove_managed, write_managed
from ..module_utils._common.protocol import Result
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._ansible.artifacts import publish
from ..plugin_utils._ansible.options import to_builtin
from ..plugin_utils._executor.operation import Operation
from ..plugin_utils._report.fleet import FORMAT, SCHEMA, make_report, summary_lines
from ..plugin_utils._report.host import from_result
from ..plugin_utils._report.page import render


class FleetReport(Operation):
    module = "fleet_report"

    def apply(self) -> Result:
        names = self.context.task_vars["ansible_play_hosts_all"]
        report = make_report({str(name): from_result(self._result(name, self.options["results"])) for name in names})
        # ansible-runner names its artifact folder in this variable, and carries it back from a remote worker.
        folder = Path(self.options["dest"] or os.environ.get("AWX_ISOLATED_DATA_DIR") or "reports").absolute()
        limit, changes = folder / "selected.limit", Changes(check_mode=False)
        is_dry_run = self.context.get_variable(
            "ansible_check_mode"
        )  # later runs act on the limit file, but not on the report
        if not is_dry_run:
            remove_managed(limit, changes)  # it belongs to the report that is about to be replaced
        write_managed(folder / "report.json", format_document(FORMAT, report), changes)
        write_managed(folder / SCHEMA.name, SCHEMA.read_text("utf-8"), changes)
        write_managed(folder / "report.html", render(report), changes)
        for message in describe_backups(changes):
            self.context.warn(message)
        summary = [*summary_lines(report), f"see {folder / 'report.html'}"]
        if not self.options["query"]:
            return {"changed": False, "summary": summary, **publish(report=report)}

        from ..plugin_utils._report.selection import limit_text, select

        selected = select(report, self.options["query"])
        if is_dry_run:
            summary += [f"the query chose {len(selected)}; without --check, they are written to {limit}"]
        else:
            write_managed(limit, limit_text(selected), changes)
            summary += [f"the query chose {len(selected)}; to run on them, pass", f"--limit @{limit}"]
        return {"changed": False, "summary": summary, "selected": selected, **publish(report=report, selected=selected)}

    def _result(self, host: str, names: list[str]) -> dict[str, Any]:
        known = self.context.task_vars["hostvars"][host]
        for name in reversed(names):
            if name in known and not (result := to_builtin(known[name])).get("skipped"):
                return dict(result)
        raise StackError(f"Cannot report on {host}", f"it has no result in {names}", "Register host_report there.")


class ActionModule(OperationAction):
    operation = FleetReport
