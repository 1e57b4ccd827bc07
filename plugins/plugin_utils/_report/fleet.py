"""Combine the hosts' entries into a report, and find the outliers among them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...module_utils._common.files import format_current_time
from .._executor.unplanned import NEXT_STEP
from .._planner.text import format_host_ranges
from .records import Host, HostEntry, Outlier, PackageList, Report

FORMAT = 1
SCHEMA = Path(__file__).with_name("report.schema.json")

# The label of each finding, worst first. A host's status is its first finding.
FINDINGS = {
    "unreachable": "unreachable",
    "unread": "could not be read",
    "refused": "plan refused",
    "faulty": "GPU fault",
    "failed": "verify failed",
    "drifted": "drifted",
    "reboot": "reboot pending",
    "warning": "GPU warning",
    "outlier": "outlier",
    "unverified": "not verified",
    "ok": "as planned",
}

_MAX_OUTLIER_FRACTION = 0.1


def build_report(entries: Mapping[str, HostEntry], package_lists: Sequence[PackageList] = ()) -> Report:
    hosts: list[Host] = [{**entry, "name": name, "status": "ok", "outliers": []} for name, entry in entries.items()]
    peer_groups = defaultdict(list)
    for host in hosts:
        if host["os"]:
            peer_groups[host["profile"], host["machine"], host["gpu"]].append(host)
    for peers in peer_groups.values():
        _add_outliers(peers)
    for host in hosts:
        findings = {*host["findings"]} - {"outlier"} | {*(["outlier"] if host["outliers"] else [])}
        host["findings"] = [name for name in FINDINGS if name in findings]
        host["status"] = next(iter(host["findings"]), "ok")
    counts = Counter(name for host in hosts for name in host["findings"] or ["ok"])
    summary = {"hosts": len(hosts), **{name: counts[name] for name in FINDINGS}}
    return Report(
        format=FORMAT, generated=format_current_time(), summary=summary, hosts=hosts, package_lists=list(package_lists)
    )


def format_findings(report: Report) -> Iterator[str]:
    for name, label in FINDINGS.items():
        if names := [host["name"] for host in report["hosts"] if name in (host["status"], *host["findings"])]:
            yield f"{len(names)} {label} - {format_host_ranges(names)}"
    if names := [host["name"] for host in report["hosts"] if host["unplanned_envs"]]:
        yield f"{len(names)} with an environment that left the inventory - {format_host_ranges(names)}"
        yield f"  {NEXT_STEP}"


def _add_outliers(peers: Sequence[Host]) -> None:
    """Add an outlier for each value that few of `peers` have, where the majority agrees on another."""
    peer_attributes = [_get_attributes(host) for host in peers]
    for subject in dict.fromkeys(subject for attributes in peer_attributes for subject in attributes):
        counts = Counter(attributes[subject] for attributes in peer_attributes if subject in attributes)
        [(usual, usual_count)], total = counts.most_common(1), counts.total()
        for host, attributes in zip(peers, peer_attributes):
            actual = attributes.get(subject, usual)
            if actual != usual and 2 * usual_count > total and counts[actual] <= max(1, _MAX_OUTLIER_FRACTION * total):
                host["outliers"].append(Outlier(subject=subject, found=actual, usual=usual))


def _get_attributes(host: Host) -> dict[str, Any]:
    """Return the values that peers should share. A component whose version is unknown is omitted."""
    versions = {
        name: component["found"]
        for name, component in host["parts"].items()
        if component["found"] or component["drift"] or not component["planned"]
    }
    return {"gpu_count": host["gpu_count"], "os": host["os"], "kernel": host["kernel"], **versions}
