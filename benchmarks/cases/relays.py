"""A first run through relays against one that pushes, behind the same throttled link."""

import shlex
import shutil
import sys
from pathlib import Path

from bench import HERE, Bench
from environments import Options
from lab.relays import NGINX_IMAGE, add_store_server, count_sent_bytes, get_network_command, throttle_link
from measure import Cost, measure
from rows import Rows

HOSTS_PER_RELAY = 4
# All hosts share this machine's cores. At this rate the link is the bottleneck, as 10 Gbit/s is for 1,000 hosts.
MEGABITS_PER_SECOND = 25


def relays(options: Options) -> Rows:
    """Ansible runs in the network namespace of the store's server, so ssh and nginx share one link."""
    environment, rate = options.get_environment("curand"), options.megabits_per_second or MEGABITS_PER_SECOND
    names = [f"h{index}" for index in range(options.host_count or 16)]
    racks = [names[start : start + HOSTS_PER_RELAY] for start in range(0, len(names), HOSTS_PER_RELAY)]
    with Bench(1) as bench:
        fleet = bench.fleet
        for name in names[1:]:
            fleet.add(name, **NGINX_IMAGE if name in (rack[-1] for rack in racks) else {})
        for rack in racks:
            for name in rack:
                fleet.set_host_variables(name, stack_relays=rack[-1:])
        server = add_store_server(fleet)
        bench.serve_wheels(environment)
        fleet.set(root="/opt/stack", **environment.get_variables())
        wrapper = fleet.directory / "ansible-playbook"
        command = shlex.join([*get_network_command(server), str(Path(sys.executable).with_name(wrapper.name))])
        wrapper.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        wrapper.chmod(0o755)

        def run_first(hosts: list[str], **variables: None) -> tuple[Cost, int]:
            bench.clean("stack", names)
            _empty_store(bench.store)
            before, limit = count_sent_bytes(server), f"--limit={','.join(hosts)}"
            cost, run = measure(HERE / "stack/env.yml", limit, fleet=fleet, bin=wrapper.parent, vars=variables)
            assert len(run.changed) == len(hosts) and not any(item.get("warnings") for item in run.get_results()), run
            return cost, count_sent_bytes(server) - before

        measure("gpufleet.stack.relays", fleet=fleet, bin=wrapper.parent)
        run_first(names[:1], stack_relays=None)  # fills the mirror
        package_bytes = int(fleet.hosts["h0"].run("cat /root/.cache/gpufleet/blobs/*/* | wc -c"))
        throttle_link(server, rate)
        (relayed, relayed_bytes), (pushed, pushed_bytes) = run_first(names), run_first(names, stack_relays=None)

    packages = f"{environment.name} ({package_bytes / 1e6:.0f} MB of packages)"
    label = f"first run, {packages}, {len(names)} hosts, {len(racks)} relays, the controller's link at {rate:g} Mbit/s"
    yield label, f"**{pushed.seconds / relayed.seconds:.2f}x**: {relayed}; against {pushed} for pushing", "3x"
    traffic = f"{relayed_bytes / 1e6:.0f} MB with relays; {pushed_bytes / 1e6:.0f} MB for pushing"
    yield "bytes through that link, with modules and headers", traffic, "each package once per relay"


def _empty_store(store: Path) -> None:
    """Keep the credentials, and the directory that the server has open."""
    for path in store.glob("blobs/*"):
        path.unlink()
    for path in store.glob("*/"):
        if path.name not in ("blobs", "relays"):
            shutil.rmtree(path)
