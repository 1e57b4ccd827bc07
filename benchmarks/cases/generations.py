"""What it costs to retain an environment's previous state, and to return to it."""

import itertools
from typing import Any

from bench import Bench
from environments import Environment, Options
from lab import ROOT
from measure import Cost, measure, measure_medians
from rows import Rows

_PARENT = "/opt/stack/envs"
_PING_COUNT = 5
_SUM_SIZES = "xargs -0r stat -c %b 2>/dev/null | awk '{sum += $1 * 512} END {printf \"%.0f\", sum}'"


def rollback(options: Options) -> Rows:
    environment = options.get_environment()
    variants = itertools.cycle(range(1, len(environment.variants)))
    with Bench(1) as bench:
        _provision(bench, environment, 0)
        size = _measure_disk(bench, f"{_PARENT}/main/")

        def run_tasks(*tasks: dict[str, Any]) -> Cost:
            return measure(list(tasks), fleet=bench.fleet)[0]

        def restore() -> Cost:
            _provision(bench, environment, next(variants))
            cost, run = measure([{"gpufleet.stack.stack_rollback": {"to": "previous"}}], fleet=bench.fleet)
            assert run.changed, run
            run_tasks({"gpufleet.stack.stack_rollback": {"stage": "verify", "to": "previous"}})
            return cost

        ping: dict[str, Any] = {"ansible.builtin.ping": {}}
        costs = measure_medians(
            options.round_count or 3,
            restore=restore,
            one=lambda: run_tasks(ping),
            many=lambda: run_tasks(*[ping] * (_PING_COUNT + 1)),
        )
        _provision(bench, environment, next(variants))
        playbook = bench.run("stack", ROOT / "playbooks/rollback.yml")[0]
    ping_seconds = (costs["many"].seconds - costs["one"].seconds) / _PING_COUNT
    startup_seconds = costs["one"].seconds - ping_seconds
    for label, cost, goal in (
        (f"rollback of {environment.name}, {size / 1e6:.0f} MB, checks aside", costs["restore"], "at most 2 pings"),
        ("all of rollback.yml, with its checks", playbook, ""),
    ):
        seconds = cost.seconds - startup_seconds
        measured = f"{seconds:.2f} s after Ansible's start; a ping takes {ping_seconds:.2f} s"
        yield label, f"**{seconds / ping_seconds:.1f} pings**: {measured}", goal


def generation_disk(options: Options) -> Rows:
    environment = options.get_environment()
    name = environment.variants[0].partition("=")[0]
    with Bench(1) as bench:
        _provision(bench, environment, 0)
        size, before = _measure_disk(bench, f"{_PARENT}/main/"), _measure_disk(bench, _PARENT)
        _provision(bench, environment, 1)
        added, host = _measure_disk(bench, _PARENT) - before, bench.fleet.hosts["h0"]
        list_files = "import json, sys; print(*json.load(sys.stdin)['files'], sep='\\0', end='')"
        record = f"conda-meta/{name}-[0-9]*.json"
        package = int(host.run(f'cd {_PARENT}/main/; cat {record} | python3 -c "{list_files}" | {_SUM_SIZES}'))
        search = f"grep -rlZF --exclude='*.pyc' --exclude-dir=conda-meta --exclude-dir=.index {_PARENT}/ ."
        relocated = int(host.run(f"cd {_PARENT}/main/; {search} | {_SUM_SIZES}"))
    parts = f"{added / 1e6:.1f} MB added to {size / 1e6:.0f} MB; the package has {package / 1e6:.1f} MB"
    measured = f"**{(added - package - relocated) / size:+.1%}**: {parts}, the relocated files {relocated / 1e6:.1f} MB"
    yield f"disk for one changed package, {environment.name}, beyond those", measured, "under 2%"


def _provision(bench: Bench, environment: Environment, variant: int) -> None:
    """Run site.yml, which makes the earlier state the rollback target."""
    entry = {"name": "main", "packages": environment.list_specs(variant), "pip": list(environment.pip)}
    bench.serve_wheels(environment)
    bench.fleet.set(stack_root="/opt/stack", stack_conda={"distribution": "micromamba"}, stack_retry_rejected=True)
    bench.fleet.set(stack_python="none", stack_packages=["ripgrep"])
    bench.run("stack", "site.yml", stack_envs=[entry | ({"cuda": environment.cuda} if environment.cuda else {})])


def _measure_disk(bench: Bench, path: str) -> int:
    return int(bench.fleet.hosts["h0"].run(f"du -s --block-size=1 {path}").split()[0])
