"""The same job at a small size and a large one."""

import json
import random
import tempfile
from pathlib import Path
from typing import Any

from bench import Bench
from first_release import extract_first_release
from lab.channel import Channel
from lab.saved_fleet import create_saved_fleet
from lab.tools import copy_packages
from measure import Cost, measure, measure_medians
from memory import track_peak_memory
from rows import Rows, compare_costs, compare_sizes

CUDA = (["libcublas", "libcufft"], ["cuda-libraries", "cudnn", "nccl"], ["pytorch=2.5.1=cuda*"])


def many_packages() -> Rows:
    """Made packages of one size, so that only their number differs."""
    first, unchanged, changed = {}, {}, {}
    with Bench(1) as bench:
        channel, generator = Channel(bench.fleet.directory / "channel"), random.Random(0)
        copy_packages(channel, "micromamba")
        for number in range(400):
            files = {f"share/p{number}/{file // 20}/{file}": generator.randbytes(2000) for file in range(100)}
            channel.add(f"p{number}", "1", [f"p{other} >=1" for other in range(number)][-5:], files)
        channel.add("extra", "1")
        bench.fleet.set(stack_mirrors={"conda-forge": channel.url})
        for count in (40, 400):
            envs = {"main": [f"p{count - 1}"]}
            first[count] = measure_medians(3, stack=lambda envs=envs: bench.run_first("stack", "env.yml", envs=envs))[
                "stack"
            ]
            unchanged[count] = bench.run("stack", "env.yml", envs=envs)[0]
            changed[count] = bench.run("stack", "env.yml", envs={"main": [*envs["main"], "extra"]})[0]
    for name, costs in {"first run": first, "unchanged": unchanged, "one more": changed}.items():
        yield compare_sizes(f"40 and 400 packages, {name}", "package", costs)


def large_environment() -> Rows:
    costs = []
    with Bench(1) as bench:
        for packages in CUDA:
            options = {"envs": {"main": packages}, "cuda": "12.9", "lock_dir": bench.fleet.directory / "locks"}
            bench.run_first(
                "stack", "env.yml", **options
            )  # fills the mirror, and the lock keeps the solver out of the next
            with track_peak_memory() as peaks:
                costs.append(bench.run_first("stack", "env.yml", **options))
    *libraries, pytorch = costs
    by_size = {cost.host_bytes / 1e9: cost for cost in libraries}
    yield compare_sizes("CUDA's libraries, {:.1f} and {:.1f} GB packed".format(*by_size), "GB", by_size)
    yield f"PyTorch for CUDA, {pytorch.host_bytes / 1e9:.1f} GB packed", str(pytorch), ""
    largest = ", ".join(f"{name} {size / 1e6:.0f} MB" for name, size in peaks.most_common(3))
    yield "its largest processes", largest, "at most 500 MB"


def saved_facts() -> Rows:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        release = extract_first_release(directory / "release")

        def run(playbook: str, host_count: int, **options: Any) -> Cost:
            inventory = directory / f"{host_count}.json"
            if not inventory.exists():
                inventory.write_text(json.dumps(create_saved_fleet(directory / f"facts-{host_count}", host_count)))
            variables = {"stack_report_dir": directory / "report"} | ({} if options else {"stack_solve": False})
            return measure(f"gpufleet.stack.{playbook}", inventory=inventory, vars=variables, **options)[0]

        for playbook in ("plan", "report"):
            costs: dict[float, Cost] = {host_count: run(playbook, host_count) for host_count in (100, 1000)}
            old_cost = run(playbook, 1000, **release)
            yield compare_costs(f"{playbook}.yml, 1,000 saved hosts, against 0.1.0", costs[1000], old_cost, "5x")
            yield compare_sizes("the same, 100 and 1,000 hosts", "host", costs)
