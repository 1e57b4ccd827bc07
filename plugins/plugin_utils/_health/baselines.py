"""What the store keeps between health checks: each host's counters and hardware, and the metrics that peers share."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median_high
from typing import Any, TypedDict

from ...module_utils._health.records import CounterSample, HealthReport, Metrics
from .._ansible.context import TaskContext
from .._store.namespaces import Namespace

PEER_METRICS = ("gpu_count", "nvlinks_per_gpu", "infiniband_ports", "infiniband_rate")

type Peers = dict[str, Metrics]  # by `hardware`


class HostBaseline(TypedDict):
    samples: list[CounterSample]
    hardware: str | None


def load_host_baseline(context: TaskContext) -> HostBaseline:
    stored = _load(context, _build_host_key(context))
    return HostBaseline(samples=stored.get("samples", []), hardware=stored.get("hardware"))


def save_host_baseline(context: TaskContext, report: HealthReport) -> None:
    baseline = HostBaseline(samples=report["samples"], hardware=report["hardware"])
    context.store.put_value(Namespace.HEALTH_BASELINES, _build_host_key(context), baseline)


def load_peers(context: TaskContext) -> Peers:
    return dict(_load(context, _build_fleet_key(context)).get("peers", {}))


def save_peers(context: TaskContext, peers: Peers) -> None:
    context.store.put_value(Namespace.HEALTH_BASELINES, _build_fleet_key(context), {"peers": peers})


def find_peers(context: TaskContext, reports: Iterable[HealthReport]) -> Peers:
    """Return the highest value of each metric that at least half of the hosts with equal hardware reach.

    In a partial run the stored values hold, so that a few faulty hosts are not compared only with each other. They also
    hold for hardware of which no host with a GPU was read.
    """
    values: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for report in reports:
        metrics = report["readings"][0]["metrics"]
        for name in PEER_METRICS:
            if report["hardware"] and metrics["gpu_count"] and name in metrics:
                values[report["hardware"]][name].append(metrics[name])
    peers = {key: {name: median_high(items) for name, items in group.items()} for key, group in values.items()}
    return peers | load_peers(context) if context.is_partial_run else load_peers(context) | peers


def _load(context: TaskContext, key: list[Any]) -> dict[str, Any]:
    return context.store.get_value(Namespace.HEALTH_BASELINES, key) or {}


def _build_host_key(context: TaskContext) -> list[Any]:
    return ["host", context.host_name, context.get_variable("ansible_host")]


def _build_fleet_key(context: TaskContext) -> list[Any]:
    return ["fleet", context.get_variable("ansible_inventory_sources")]
