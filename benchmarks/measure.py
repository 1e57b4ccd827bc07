"""Time a playbook run on the lab's hosts, and count what it cost."""

import re
import resource
import statistics
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from lab.playbook import PlaybookRun, run_playbook

TICKS = 100
_default_options: dict[str, Any] = {}  # of `run_playbook`


def use_ansible_runner() -> None:
    """Run every later playbook, the baselines too, through ansible-runner."""
    _default_options["bin"] = Path(__file__).with_name("runner")


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float  # of the whole machine: controller, hosts and mirror
    controller_seconds: float  # the CPU time of ansible-playbook and its workers, less ssh's encryption
    upstream_bytes: float  # served by the mirror
    host_bytes: float  # received by the hosts

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.0f} CPU s"


def measure(*arguments: Any, fleet: Any = None, mirror: Any = None, **options: Any) -> tuple[Cost, PlaybookRun]:
    def read_counters() -> tuple[float, ...]:
        user, nice, system, _idle, _wait, irq, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
        cpu = (user + nice + system + irq + soft) / TICKS
        own = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        return time.monotonic(), cpu, own, mirror.bytes_sent if mirror else 0, _count_sent_bytes(fleet) if fleet else 0

    options["env"] = {"ANSIBLE_PIPELINING": "true", **options.get("env", {})}  # for the stock modules too
    before = read_counters()
    run = run_playbook(*arguments, **({"inventory": fleet.inventory} if fleet else {}), **_default_options | options)
    return Cost(*(end - start for start, end in zip(before, read_counters()))), run


def measure_medians(rounds: int, **sides: Callable[[], Cost]) -> dict[str, Cost]:
    """Run the `sides` alternately, so that a slow minute of the machine affects them all."""
    samples = [{name: side() for name, side in sides.items()} for _round in range(rounds)]
    return {name: Cost(*map(statistics.median, zip(*(astuple(one[name]) for one in samples)))) for name in sides}


def count_round_trips(run: PlaybookRun) -> int:
    """Count the ssh commands and transfers in the output of a run with -vvv."""
    return len(re.findall(r"SSH: EXEC (ssh|sftp|scp) ", run.output))


def _count_sent_bytes(fleet: Any) -> int:
    """Count the bytes that left this machine's side of the fleet's bridge."""
    subnet = bytes(map(int, fleet.address.split(".")[:3])) + b"\0"
    routes = (line.split() for line in Path("/proc/net/route").read_text().splitlines())
    bridge = next(route[0] for route in routes if route[1] == subnet[::-1].hex().upper())
    return int(Path(f"/sys/class/net/{bridge}/statistics/tx_bytes").read_text())
