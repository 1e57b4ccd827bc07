"""The records of a health check. docs/reference/health.md describes their keys."""

from typing import Any, Optional, TypedDict

FAULT, WARNING, IGNORE = "fault", "warning", "ignore"
PROCESS_NAME = "gpufleet-health"  # it has the GPUs open, but is no job

Metrics = dict[str, Any]  # numbers and strings by name. One that the host does not support is absent


class Finding(TypedDict):
    rule: str
    severity: str  # FAULT or WARNING
    subject: str
    evidence: str
    action: str


class Reading(TypedDict):
    """What was read of one subject: the host, a GPU, an Xid, an InfiniBand port or a service."""

    subject: str
    metrics: Metrics


class Rule(TypedDict):
    """A row of the catalog's health.yml."""

    when: dict[str, Any]
    fallback: bool
    needs_load: bool  # the fault clears on an idle host, although its cause remains
    severity: str
    action: str
    evidence: str


class CounterSample(TypedDict):
    boot_id: str
    uptime: float
    counters: dict[str, int]  # by subject and metric


class HealthParams(TypedDict):
    rules: dict[str, Rule]
    services: list[str]
    timeout_seconds: float
    rate_window_seconds: float
    peers: dict[str, Metrics]  # by `hardware`, the metrics that most such hosts had in the last run of health.yml
    expected: Metrics  # the user's values, which override those of `peers`
    samples: list[CounterSample]  # of the previous report
    hardware: Optional[str]  # likewise, so that a host which has lost all its GPUs keeps its peers


class HealthReport(TypedDict):
    time: str
    hardware: Optional[str]  # equal on peers
    readings: list[Reading]  # the first is the host's
    unread: list[str]  # what could not be read, and why
    samples: list[CounterSample]
    findings: list[Finding]


def list_faults(findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding["severity"] == FAULT]


def expects_gpus(params: HealthParams) -> bool:
    """Return whether the host should have GPUs, even if its facts show none."""
    return bool(params["expected"].get("gpu_count", params["hardware"]))
