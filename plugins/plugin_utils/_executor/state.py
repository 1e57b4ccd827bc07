"""What the tasks of one run share. It is kept in files, since Ansible discards the variables of a task that fails."""

import graphlib
import json
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ...module_utils._common.files import data_digest, write_text
from ...module_utils._verify.checks import CheckResult, Verification
from .._ansible.context import Container
from .._ansible.overlay import get_run_directory
from .._lock.fleet_lock import Entry
from .graph import Plan


@dataclass
class ExecutionState:
    """The latest inspection of `host`, and what has been applied since."""

    host: str
    document: dict[str, Any] = field(default_factory=dict)  # the plan; empty if a role runs without one
    roles: list[str] = field(default_factory=list)  # the roles whose operations run
    pending: list[str] = field(default_factory=list)  # titles
    changed: list[str] = field(default_factory=list)  # titles
    passed_checks: list[CheckResult] = field(default_factory=list)  # in a candidate, before the final checks
    outputs: dict[str, Any] = field(default_factory=dict)
    check_reply: dict[str, Any] | None = None  # if the checks ran in the inspection's round trip
    verification: Verification | None = None
    unplanned_envs: list[str] = field(default_factory=list)  # as the checks' round trip found them
    lock_entries: list[Entry] = field(default_factory=list)  # promoted if the checks pass
    planning_error: str | None = None
    container: Container | None = None  # where the operations run, if the plan is an image's

    @classmethod
    def load(cls, host: str) -> Self:
        path = _get_path("hosts", host)
        return cls(**json.loads(path.read_bytes())) if path.exists() else cls(host)

    def save(self) -> None:
        write_text(_get_path("hosts", self.host), json.dumps(vars(self)))


def add_to_schedule(schedule: str, plan: Plan, pending: Collection[str]) -> None:
    """Add a host's `pending` titles to those of the other hosts that share `schedule`."""
    # Hosts may list their environments in different orders, so sibling nodes are ordered only by dependency.
    predecessors = {
        node.title: [
            earlier.title
            for earlier in plan.nodes[:index]
            if (earlier.tag, earlier.operation) != (node.tag, node.operation) or earlier in node.depends_on
        ]
        for index, node in enumerate(plan.nodes)
    }
    entry = {"predecessors": predecessors, "pending": list(pending)}
    write_text(_get_path(f"schedules/{schedule}", entry), json.dumps(entry))


def read_schedule(schedule: str) -> list[str]:
    """Return the titles that are pending on any host, in an order that suits every host."""
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    pending = set()
    for path in sorted(get_run_directory().glob(f"schedules/{schedule}/*.json")):
        entry = json.loads(path.read_bytes())
        pending.update(entry["pending"])
        for title, predecessors in entry["predecessors"].items():
            sorter.add(title, *predecessors)
    return [title for title in sorter.static_order() if title in pending]


def _get_path(directory: str, key: Any) -> Path:
    return get_run_directory() / directory / f"{data_digest(key)}.json"
