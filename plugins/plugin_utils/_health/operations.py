"""The operations of the modules gpu_health and health_summary."""

import json
from pathlib import Path
from typing import Any

from ...module_utils._common.files import data_digest, write_text
from ...module_utils._common.protocol import Result
from ...module_utils._health.host import read_health
from ...module_utils._health.records import HealthReport, list_faults
from ...module_utils._health.rules import list_findings
from .._ansible.artifacts import publish
from .._ansible.options import to_builtin
from .._ansible.overlay import get_run_directory
from .._ansible.private_python import use_python
from .._ansible.terminal import show_summary
from .._catalog import load_table
from .._executor import progress
from .._executor.operation import Operation
from .._planner.text import group_hosts
from .baselines import find_peers, save_host_baseline, save_peers
from .params import build_health_params
from .text import describe_report
from .verification import read_as_root

load_table("health")  # before Ansible forks its workers


class GpuHealth(Operation[None]):
    module = "gpu_health"

    def apply(self) -> Result:
        progress.mark_read_only()
        context, params = self.context, build_health_params(self.context)
        with use_python(context):
            report: HealthReport = to_builtin(read_as_root(context, context.call(read_health, params)))
        save_host_baseline(context, report)
        write_text(_get_run_path(context.host_name), json.dumps([report, params]))
        return {"changed": False, **_export_report(report), "readings": report["readings"]}


class HealthSummary(Operation[None]):
    """Applies the rules again, now that the peers of each host are known."""

    module = "health_summary"

    def apply(self) -> Result:
        host_names = list(map(str, self.context.task_vars["ansible_play_hosts_all"]))
        results = {name: json.loads(path.read_bytes()) for name in host_names if (path := _get_run_path(name)).exists()}
        peers = find_peers(self.context, [report for report, _params in results.values()])
        if not self.context.is_partial_run:
            save_peers(self.context, peers)
        reports: dict[str, HealthReport] = {
            name: report | {"findings": list_findings(report, params | {"peers": peers})}
            for name, (report, params) in results.items()
        }
        unread = {name: ["NOT READ - the reason is above"] for name in host_names if name not in reports}
        faulty = [name for name, report in reports.items() if list_faults(report["findings"])]
        ordered = sorted(reports, key=lambda name: (name in faulty, bool(reports[name]["findings"])))
        summary = group_hosts({name: describe_report(reports[name]) for name in ordered} | unread)
        artifact = {name: _export_report(reports[name]) if name in reports else None for name in host_names}
        return show_summary(summary) | {"faulty": faulty, "unread": list(unread)} | publish(health=artifact)


def _export_report(report: HealthReport) -> dict[str, Any]:
    return {"healthy": not list_faults(report["findings"]), "findings": report["findings"], "unread": report["unread"]}


def _get_run_path(host_name: str) -> Path:
    return get_run_directory() / "health" / f"{data_digest(host_name)}.json"
