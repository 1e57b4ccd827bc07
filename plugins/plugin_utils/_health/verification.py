"""The health rules as the last check of verify, upgrade and rollback.

A fault fails the host and keeps it drained. It says nothing about the release, so it causes no rollback.
"""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ansible.errors import AnsibleError

from ...module_utils._common.errors import VerificationError
from ...module_utils._common.protocol import Result
from ...module_utils._health.host import read_health
from ...module_utils._health.records import Finding, HealthParams, HealthReport, expects_gpus, list_faults
from ...module_utils._verify.checks import CheckResult
from .._ansible.context import HostError, TaskContext
from .params import build_health_params
from .text import describe_report

CHECK_NAME = "gpu_health"


def find_health_params(context: TaskContext, checks: Iterable[Mapping[str, Any]]) -> HealthParams | None:
    """Return None for a host that has no GPU check, and should have no GPUs."""
    if context.container:
        return None
    params = build_health_params(context)
    return params if expects_gpus(params) or any(check.get("gpu") for check in checks) else None


def build_check_results(context: TaskContext, report: HealthReport | None) -> list[CheckResult]:
    if report is None:
        return []
    report = _complete_report(context, report)
    status = "failed" if list_faults(report["findings"]) else "passed"
    summary, metrics = "; ".join(describe_report(report)), {"findings": report["findings"]}
    return [CheckResult(name=CHECK_NAME, status=status, summary=summary, figures=metrics, seconds=0)]


def list_check_faults(checks: Iterable[Mapping[str, Any]]) -> list[Finding]:
    findings = [check["figures"].get("findings", []) for check in checks if check["name"] == CHECK_NAME]
    return list_faults(findings[-1]) if findings else []


def tolerate_faults(verify: Callable[[], Result]) -> Result:
    """Return the result of `verify`, also if it fails only because of the health rules."""
    try:
        return verify()
    except VerificationError as error:
        checks = error.details.get("checks", [])
        failed_names = [check["name"] for check in checks if check["status"] == "failed"]
        if failed_names == [CHECK_NAME] and list_check_faults(checks):  # a user's check may have the same name
            return {"changed": False, **error.details}
        raise


def read_faults(context: TaskContext) -> list[Finding]:
    return list_faults(_complete_report(context, context.call(read_health, build_health_params(context)))["findings"])


def _complete_report(context: TaskContext, report: HealthReport) -> HealthReport:
    """Read the host again as root if the remote user could not read all, and its plan uses `become` anyway."""
    roles = (context.get_variable("stack_plan") or {}).get("roles", ())
    return (
        read_as_root(context, report) if "gpufleet.stack.nvidia" in roles and context.facts["user"]["uid"] else report
    )


def read_as_root(context: TaskContext, report: HealthReport) -> HealthReport:
    """Return `report` if it is complete, or if the remote user cannot become root."""
    if report["unread"]:
        with contextlib.suppress(HostError, AnsibleError):  # as when the run has no password for sudo
            return context.derive(become=True).call(read_health, build_health_params(context))
    return report
