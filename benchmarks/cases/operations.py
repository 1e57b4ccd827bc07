"""The other playbooks. There is no baseline: these show what is out of line."""

from typing import Any

from bench import Bench
from lab import ROOT
from lab.engine import Engine
from measure import Cost
from rows import Rows

_CHECK = ("--check", "--diff")


def each_playbook() -> Rows:
    with Bench(4) as bench, Engine(bench.fleet.directory / "engine") as engine:
        directory = bench.fleet.directory
        bench.fleet.set(stack_root="/opt/stack", stack_report_dir=directory, stack_conda={"distribution": "micromamba"})
        bench.fleet.set(stack_packages=["numpy"], clone_host="h0", clone_prefix="/opt/stack/envs/base")

        def run(playbook: str, *arguments: str, **variables: Any) -> Cost:
            return bench.run("stack", ROOT / f"playbooks/{playbook}.yml", *arguments, **variables)[0]

        def time_playbook(playbook: str, work: str, **variables: Any) -> Rows:
            """Run it in check mode and for real, with `work` to do and then with none."""
            costs = [run(playbook, *arguments, **variables) for arguments in (_CHECK, (), (), _CHECK)]
            text = "{1} (--check {0.seconds:.1f} s); unchanged {2.seconds:.1f} s (--check {3.seconds:.1f} s)"
            yield f"4 hosts: {playbook}.yml, {work}", text.format(*costs), ""

        bench.run_first("stack", "site.yml", "--limit=h0")  # fills the mirror
        bench.clean("stack")
        newer, bundle = {"stack_packages": ["numpy", "six"]}, {"stack_bundle": directory / "bundle.tar"}
        image = engine.variables | {"image_name": f"{engine.repository}/bench:1"}
        clone = {"clone_target": "/opt/stack/copy"}
        yield from time_playbook("site", "first")
        for playbook in ("plan", "verify", "report", "health"):
            yield f"4 hosts: {playbook}.yml", str(run(playbook)), ""
        yield from time_playbook("upgrade", "one more package", **newer)
        yield from time_playbook("rollback", "that package")
        yield from time_playbook("site", "one more package", stack_retry_rejected=True, **newer)
        yield from time_playbook("clone", "first", **clone)
        yield from time_playbook("bundle", "from a full store", bundle_controller=False, **bundle)
        yield from time_playbook("image", "first", **image)
        yield from time_playbook("uninstall", "the whole stack", stack_uninstall_confirm=True)
        bench.clean("stack")
        yield from time_playbook("site", "first, from that bundle", stack_offline=True, **bundle)
