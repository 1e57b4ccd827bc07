"""The result of acceptance.yml that a host stores. docs/reference/acceptance.md describes its keys."""

import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Optional, TypedDict, cast

from .._common.files import read_document, write_document
from .._common.protocol import ModuleCall, Result
from .._environment.prefix import expand_prefix
from .._health.records import Finding
from .._state.history import DIRECTORY_NAME

FORMAT = 1
FILE_NAME = "acceptance.json"
HOST = "host"  # the subject of a finding that concerns no single GPU


class GpuRecord(TypedDict):
    address: str
    uuid: str
    name: str
    time: str  # older than the record's if the latest run skipped this GPU
    metrics: dict[str, float]


class Baseline(TypedDict):
    """The best value that a metric has had."""

    value: float
    time: str


class Checksum(TypedDict):
    """The checksum that the matrix product first had under `conditions`."""

    value: str
    conditions: str


class AcceptanceRecord(TypedDict):
    time: str
    gpus: list[GpuRecord]
    metrics: dict[str, float]  # of the host
    findings: list[Finding]
    notes: list[str]  # what was not measured or not compared, and why
    baselines: dict[str, dict[str, Baseline]]  # by GPU UUID or "host", and by metric and conditions
    checksums: dict[str, Checksum]  # by GPU UUID


class WriteParams(TypedDict):
    root: str
    record: AcceptanceRecord


def format_gpu_subject(gpu: Mapping[str, Any]) -> str:
    return f"GPU {gpu['address']}"


def build_finding(rule: str, severity: str, subject: str, evidence: str, action: str = "diagnose") -> Finding:
    return Finding(rule=rule, severity=severity, subject=subject, evidence=" ".join(evidence.split()), action=action)


def read_acceptance(root: str) -> Optional[AcceptanceRecord]:
    """Return this host's latest record under the stack_root `root`, or None if it has none."""
    return cast("Optional[AcceptanceRecord]", read_document(_get_path(root), FORMAT))


def write_acceptance(call: ModuleCall[WriteParams]) -> Result:
    write_document(_get_path(call.params["root"]), FORMAT, dict(call.params["record"]))
    return {}


def _get_path(root: str) -> Path:
    return expand_prefix(root).path / DIRECTORY_NAME / socket.gethostname() / FILE_NAME
