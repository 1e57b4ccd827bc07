"""The cost for each host of a small fleet and a large one, on one controller and on several."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from bench import Bench
from lab import ROOT
from lab.workers import run_slices
from measure import TICKS, Cost
from rows import Rows, compare_sizes

HOST_COUNTS, SLICE_COUNT = (20, 200), 4


def large_fleet() -> Rows:
    costs: dict[str, dict[float, Cost]] = {}
    with Bench(1) as bench:
        directory = bench.fleet.directory
        bench.fleet.set(stack_root="/opt/stack", stack_conda={"distribution": "micromamba"})
        bench.fleet.set(stack_python="none", stack_packages=["ripgrep"])  # small, so that our own share shows
        bench.fleet.set(stack_lock_file=directory / "fleet.lock")
        bench.run_first("stack", "site.yml", stack_lock_update=True)  # also fills the mirror
        steps = {
            "first site.yml": ("site.yml", {}),
            "unchanged site.yml": ("site.yml", {}),
            "report.yml": (ROOT / "playbooks/report.yml", {"stack_report_dir": directory / "report"}),
        }
        for host_count in HOST_COUNTS:
            bench.clean("stack")
            bench.add_hosts(host_count)
            for name, (playbook, variables) in steps.items():
                with _track_main_process() as main_seconds:
                    cost = costs.setdefault(name, {})[host_count] = bench.run("stack", playbook, **variables)[0]
                shares = (cost.controller_seconds, main_seconds[0], cost.host_bytes / 1e6)
                text = "controller {:.3f} CPU s, of which its main process {:.3f}; {:.2f} MB"
                yield f"{name}, each of {host_count} hosts", text.format(*(item / host_count for item in shares)), ""
        for name, sizes in costs.items():
            yield compare_sizes("{}, {} and {} hosts".format(name, *HOST_COUNTS), "host", sizes)

        started = time.monotonic()
        run_slices(directory, ["site", "report"], json.loads(bench.fleet.inventory.read_text()), SLICE_COUNT)
        label = f"unchanged site.yml and report.yml, {SLICE_COUNT} ansible-runner workers"
        yield label, f"{time.monotonic() - started:.1f} s", ""
        variables = {"stack_report_merge": f"{directory}/results/artifacts/*", "stack_report_dir": directory / "merged"}
        cost = bench.run("stack", ROOT / "playbooks/report.yml", **variables)[0]
        summary = json.loads((directory / "merged/report.json").read_text())["summary"]
        yield "merging their reports", f"{cost}; {summary['ok']} of {summary['hosts']} hosts as planned", ""


@contextlib.contextmanager
def _track_main_process() -> Iterator[list[float]]:
    """Yield a list whose item becomes the CPU seconds of this process's child, without that child's workers."""
    seconds, is_done = [0.0], threading.Event()

    def poll() -> None:
        while not is_done.wait(0.1):
            with contextlib.suppress(OSError):  # the child has exited
                for pid in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
                    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
                    seconds[0] = max(seconds[0], (int(fields[11]) + int(fields[12])) / TICKS)

    (thread := threading.Thread(target=poll)).start()
    try:
        yield seconds
    finally:
        is_done.set()
        thread.join()
