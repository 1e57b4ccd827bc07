"""Slurm's HealthCheckProgram. It changes only a node that has no reason, or a reason that it wrote."""

import os
import re
import socket
import syslog
from collections.abc import Collection
from typing import NamedTuple, Optional

from .._common.errors import CommandError
from .._common.process import run
from .._health.records import Finding, HealthReport, list_faults
from .check import CheckParams, describe_finding, run_check

PROGRAM = "gpufleet-health-slurm"
REASON_PREFIX = "gpufleet-health: "  # the hooks in roles/drain/tasks/slurm know it too
_MANUAL_REASON_PREFIX = "gpufleet-health, resume manually: "  # the check treats it as an administrator's
# slurmd kills the program after 60 seconds. With the rest of the check and two commands, this makes at most 50.
DRIVER_TIMEOUT_SECONDS, _COMMAND_TIMEOUT_SECONDS = 30, 5
_MAX_LISTED_FAULT_COUNT = 2


class SlurmParams(CheckParams):
    bin_directory: str
    slurm_conf: Optional[str]


class NodeStatus(NamedTuple):
    state: str  # as sinfo's %T
    reason: str


def check_node(params: SlurmParams) -> None:
    """slurmd discards the output, so it goes to the system log."""
    syslog.openlog(PROGRAM)
    try:
        _check_node(params, os.environ.get("SLURMD_NODENAME") or socket.gethostname().partition(".")[0])
    except Exception as error:
        syslog.syslog(syslog.LOG_ERR, f"The node's state is unchanged: {error}")
        raise


def select_update(report: HealthReport, node: NodeStatus, load_rules: Collection[str] = ()) -> list[str]:
    """Return the arguments of `scontrol update`, or none if the node stays as it is.

    A fault of `load_rules` clears once the node is drained, so its absence must not resume the node.
    """
    is_managed = node.reason.startswith(REASON_PREFIX)
    if not is_managed and node.reason != "none":
        return []
    if re.search(r"reboot|[@^]", node.state):  # an update would cancel `scontrol reboot`, or replace its reason
        return []
    if faults := list_faults(report["findings"]):
        needs_load = any(fault["rule"] in load_rules for fault in faults)
        reason = (_MANUAL_REASON_PREFIX if needs_load else REASON_PREFIX) + _format_faults(faults)
        return [] if reason == node.reason else ["State=DRAIN", f"Reason={reason}"]
    host = report["readings"][0]["metrics"]
    has_read_gpus = host["driver"] == "ok" or not host["gpu_count"]
    return ["State=RESUME"] if is_managed and has_read_gpus else []


def _check_node(params: SlurmParams, name: str) -> None:
    def run_slurm(command: str, *args: str) -> str:
        env = {"SLURM_CONF": params["slurm_conf"]} if params["slurm_conf"] else {}
        process = run([f"{params['bin_directory']}/{command}", *args], env, _COMMAND_TIMEOUT_SECONDS)
        return process.check(f"{command} failed", "Check that slurmctld is reachable.")

    report = run_check(PROGRAM, params)
    # Only now, since an administrator may drain the node during the check.
    lines = run_slurm("sinfo", "--all", "--noheader", "--Node", "--nodes", name, "--format", "%T %E").splitlines()
    if not lines:
        raise CommandError(f"Cannot query the node {name}", "no partition has it", "Add it to one in slurm.conf.")
    state, _separator, reason = lines[0].partition(" ")
    load_rules = [rule_name for rule_name, rule in params["health"]["rules"].items() if rule["needs_load"]]
    if update := select_update(report, NodeStatus(state, reason), load_rules):
        run_slurm("scontrol", "update", f"NodeName={name}", *update)
        for line in (" ".join([name, *update]), *map(describe_finding, list_faults(report["findings"]))):
            syslog.syslog(syslog.LOG_WARNING, line)


def _format_faults(faults: list[Finding]) -> str:
    """The evidence is omitted: it changes, and each new reason resets the time that Slurm shows with it."""
    items = list(dict.fromkeys("{rule} on {subject} ({action})".format_map(fault) for fault in faults))
    omitted_count = len(items) - _MAX_LISTED_FAULT_COUNT
    text = ", ".join(items[:_MAX_LISTED_FAULT_COUNT]) + f" and {omitted_count} more" * (omitted_count > 0)
    return re.sub(r"""[^ -~]|["']""", "?", text)
