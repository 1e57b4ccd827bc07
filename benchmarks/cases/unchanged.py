"""Runs that have nothing to do, which is most runs."""

import sys
import tempfile
from pathlib import Path

from bench import Bench
from environments import SCIENCE
from first_release import extract_first_release
from lab import ROOT, nvidia_packages
from lab.fleet import Fleet
from lab.playbook import run_playbook
from lab.releases import create_releases
from lab.tools import get_tool_prefix
from measure import count_round_trips, measure, measure_medians
from rows import Rows, compare_costs


def unchanged_tasks() -> Rows:
    conda = get_tool_prefix("conda", "mamba", "micromamba") / "bin/conda"
    with tempfile.TemporaryDirectory() as directory:
        variables = {"stack_store": f"{directory}/store", "stack_cache_dir": f"{directory}/cache"}
        options = {"vars": variables | {"ansible_python_interpreter": sys.executable}, "env": {"HOME": directory}}
        tasks = {
            "stack": {"gpufleet.stack.conda_env": {"prefix": f"{directory}/env", "packages": SCIENCE}},
            "conda": {"ansible.builtin.command": f"{conda} list --json --prefix {directory}/env"},
            "ping": {"ansible.builtin.ping": {}},
        }
        run_playbook([tasks["stack"]], **options)
        options["env"]["PYTHONDONTWRITEBYTECODE"] = ""  # conda must run from byte code, as it does once installed
        run_playbook([tasks["conda"]], **options)
        assert not run_playbook([tasks["stack"]], **options).changed
        sides = {name: lambda task=task: measure([task] * 10, **options)[0] for name, task in tasks.items()}
        release = extract_first_release(Path(directory, "release"))
        release_task = {"gpufleet.stack.conda_env": {"prefix": f"{directory}/release-env", "packages": SCIENCE}}
        run_playbook([release_task], **options | release)
        sides["release"] = lambda: measure([release_task] * 10, **options | release)[0]
        costs = measure_medians(5, **sides)
    yield compare_costs(
        "ten unchanged conda_env tasks against ten `conda list --json`", costs["stack"], costs["conda"], "2x"
    )
    ratio = costs["stack"].seconds / costs["ping"].seconds
    yield "the same against ten pings", f"{ratio:.2f} times as long as {costs['ping'].seconds:.1f} s", "at most 1.3"
    yield compare_costs("the same against 0.1.0", costs["stack"], costs["release"], "1x")


def unchanged_site() -> Rows:
    envs = {"main": ["python=3.12", "numpy"], "tools": ["ripgrep"]}
    with Bench(8, gpu=True) as stack, Bench(8, gpu=True) as baseline:
        stack.fleet.set(
            stack_root="/opt/stack",
            stack_driver="570.86.15",
            stack_cuda="12.8",
            stack_conda={"distribution": "micromamba"},
            stack_packages=envs["main"],
            stack_pip=[stack.create_source()],
            stack_envs=[{"name": "tools", "packages": envs["tools"]}],
        )
        repository = f"{baseline.nvidia_url}/cuda/ubuntu2204/x86_64"
        baseline.fleet.set(
            envs=envs,
            source=baseline.create_source(),
            repositories={"cuda": {"url": repository, "key": f"{repository}/3bf863cc.pub"}},
            nvidia_packages=["nvidia-open-570", "cuda-toolkit-12-8", f"linux-headers-{nvidia_packages.KERNEL}"],
            science_check=ROOT / "roles/verify/files/science_fit.py",
        )
        runs = {
            "stack": lambda *more: stack.run("stack", "site.yml", *more),
            "baseline": lambda *more: baseline.run("baseline", "site.yml", *more),
        }
        trips = {}
        for side, run in runs.items():
            run()
            unchanged = run("-vvv", "--limit=h0")[1]
            assert not unchanged.changed, unchanged
            trips[side] = count_round_trips(unchanged)
        costs = measure_medians(3, **{side: lambda run=run: run()[0] for side, run in runs.items()})
    yield compare_costs(
        "unchanged site.yml, 8 hosts: NVIDIA, conda, two envs, a wheel", costs["stack"], costs["baseline"], "4x"
    )
    shares = " s, against ".join(f"{cost.controller_seconds:.1f}" for cost in costs.values())
    yield "its CPU time on the controller", f"{shares} s", ""
    yield "its round trips a host, in the run after a change", f"{trips['stack']}, against {trips['baseline']}", ""


def unchanged_overhead() -> Rows:
    with Fleet() as fleet:
        for index in range(16):
            fleet.add(f"h{index}", user="user")
        fleet.set(**create_releases(fleet.directory), ansible_python_interpreter="/usr/bin/python3")
        run_playbook("site.yml", inventory=fleet.inventory)
        assert not run_playbook("site.yml", inventory=fleet.inventory).changed
        playbooks = {"stack": "site.yml", "ping": [{"ansible.builtin.ping": {}}]}
        costs = measure_medians(5, **{side: lambda p=p: measure(p, fleet=fleet)[0] for side, p in playbooks.items()})
    ratio = costs["stack"].cpu_seconds / costs["ping"].cpu_seconds
    label = "unchanged site.yml, 16 hosts, a trivial check, in CPU time"
    yield label, f"**{ratio:.2f} pings**: {costs['stack']}; against {costs['ping']}", "at most 2.5"
