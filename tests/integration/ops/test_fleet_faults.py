"""Faults during a run on three hosts: the other hosts finish, no data is lost, and the next run converges.

The tests share the hosts. Each requests packages that no earlier test has installed.
"""

import contextlib
import itertools
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.files import file_digest
from lab import run_command
from lab.channel import Channel
from lab.fleet import Fleet
from lab.images import PODMAN
from lab.playbook import run_playbook
from lab.releases import CHECK, create_releases, get_states, select_release

pytestmark = pytest.mark.slow

HOSTS = "abc"
ENV = "root/envs/base"
# `barrier STAGE` blocks while /data/blocked-STAGE exists, and writes the blocked process ID to /data/waiting.
EXECUTABLES = {
    "barrier": 'while [ -e "/data/blocked-$1" ]; do echo $$ > /data/waiting; sleep 1; done',
    "nvidia-smi": "barrier facts; exit 127",
    "hold-lock": """while [ -e /data/blocked-transfer ]; do
        awk '/->/ {print $6}' /proc/locks > /data/waiting; sleep 1
    done""",
}
# A process and its ancestors below sshd: for a barrier, that is the module with all that it started.
KILL_SCRIPT = """
while [ "$(cat /proc/$p/comm)" != sshd ]; do pids="$pids $p"; p=$(awk '/^PPid/ { print $2 }' /proc/$p/status); done
kill -9 $pids
"""


class FaultInjector:
    def __init__(self, fleet):
        self.fleet, self.hosts = fleet, fleet.hosts
        self.store, home, bin_directory = self._mount_disk("store"), fleet.directory / "home", fleet.directory / "bin"
        self.disks = {name: self._mount_disk(name) for name in HOSTS}
        home.mkdir()
        os.chown(home, 1000, 1000)
        bin_directory.mkdir()
        for executable, script in EXECUTABLES.items():
            (bin_directory / executable).write_text(f"#!/bin/sh\n{script}\n")
            (bin_directory / executable).chmod(0o755)
        for name, disk in self.disks.items():
            fleet.add(name, volumes=[f"{disk}:/data", f"{home}:/home/user", f"{bin_directory}:/usr/local/bin:ro"])
        variables = create_releases(fleet.directory)
        (fleet.directory / "app.sh").write_text(f"barrier verify\n{CHECK}")
        self._channel, self._numbers = Channel(fleet.directory / "channel"), itertools.count()
        self.mirror = fleet.serve(fleet.directory / "channel")
        variables["stack_mirrors"]["conda-forge"] = self.mirror.url
        fleet.set(**variables, stack_store=self.store, stack_root="/data/root", stack_cache_dir="/data/cache")
        self.requested, self.files = {}, {}
        self.request_new_packages()
        self.run()
        for disk in self.disks.values():
            (disk / ENV / "notes.txt").write_text("mine")

    def request_new_packages(self, megabytes=0):
        """Request a different new package for each host."""
        for name in HOSTS:
            package = self.requested[name] = f"new{next(self._numbers)}"
            files = {f"bin/{package}": "echo works", f"share/{package}": bytes(megabytes << 20)}
            self.files[name] = self._channel.add(package, "1.0", files=files, post_link="/usr/local/bin/barrier link")

    def run(self, playbook="site", hosts=HOSTS, vars=None, **options):
        packages = {"stack_packages": ["app=1", "{{ requested[inventory_hostname] }}"], "requested": self.requested}
        arguments = (f"playbooks/{playbook}.yml", "--limit", ",".join(hosts))
        return run_playbook(*arguments, inventory=self.fleet.inventory, vars=packages | (vars or {}), **options)

    @contextlib.contextmanager
    def start_failing_run(self, **options):
        """Yield the run's future. Leaving the block releases every barrier, and waits for the run."""
        with ThreadPoolExecutor() as pool:
            self.future = pool.submit(self.run, fails=True, **options)
            try:
                yield self.future
            finally:
                for marker in self.fleet.directory.glob("?/blocked-*"):
                    marker.unlink()

    def block(self, name, stage):
        (self.disks[name] / "waiting").write_text("")
        (self.disks[name] / f"blocked-{stage}").touch()
        if stage == "transfer":  # the module will wait for this blob's lock in the cache
            directory = f"/data/cache/blobs/{file_digest(self.files[name])}"
            self.hosts[name].run(f"mkdir -p {directory}; systemd-run flock {directory}/.lock /usr/local/bin/hold-lock")
        if stage == "download":
            self.mirror.stalled.clear()
            self.mirror.faults[self.files[name].name] = ["stall"]

    def wait_until_blocked(self, name):
        """Wait until the host `name` reaches its barrier, and return the process ID."""
        while not (pid := (self.disks[name] / "waiting").read_text().strip()):
            assert not self.future.done(), self.future.result()
            time.sleep(0.3)
        return pid

    def kill_module(self, name):
        self.hosts[name].run(f"p={self.wait_until_blocked(name)}; {KILL_SCRIPT}")

    def list_converged_hosts(self):
        """Return the hosts that have their new package. Assert that all have the old one and the user's file."""
        envs = {name: disk / ENV for name, disk in self.disks.items()}
        assert {(run_command("sh", env / "bin/app"), (env / "notes.txt").read_text()) for env in envs.values()} == {
            ("1.0", "mine")
        }
        idle = {name: env for name, env in envs.items() if not (env / ".gpufleet-work").exists()}
        return "".join(name for name, env in idle.items() if (env / "bin" / self.requested[name]).exists())

    def assert_converges(self, hosts):
        self.run(hosts=hosts)
        assert set(hosts) <= set(self.list_converged_hosts())

    def _mount_disk(self, name):
        disk = self.fleet.directory / name
        disk.mkdir()
        run_command("mount", "-t", "tmpfs", "-o", "size=300m", name, disk)
        self.fleet.callback(run_command, "umount", "--lazy", disk)
        return disk


@pytest.fixture(scope="module")
def shared_lab():
    with Fleet() as fleet:
        yield FaultInjector(fleet)


@pytest.fixture
def lab(shared_lab):
    shared_lab.request_new_packages()
    return shared_lab


def get_failures(run):
    return {host: str(result) for host, _task, result in reversed(run.records) if result["failed"]}


@contextlib.contextmanager
def fill_disk(disk, kilobytes_left):
    space = os.statvfs(disk)
    run_command("fallocate", "--length", space.f_bavail * space.f_frsize - (kilobytes_left << 10), disk / "filler")
    try:
        yield
    finally:
        (disk / "filler").unlink()


def list_descendants(pid):
    with contextlib.suppress(OSError):
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
        return [pid, *(descendant for child in children for descendant in list_descendants(int(child)))]
    return []


def test_controller_killed(lab, tmp_path):
    wrapper = tmp_path / "ansible-playbook"
    wrapper.write_text(f'#!/bin/sh\necho $$ > {tmp_path}/pid\nexec {Path(sys.executable).parent}/ansible-playbook "$@"')
    wrapper.chmod(0o755)
    for stage in ("facts", "download", "transfer", "link", "verify"):
        lab.block("a", stage)
        with lab.start_failing_run(hosts="a", bin=tmp_path) as run:
            assert lab.mirror.stalled.wait(1800) if stage == "download" else lab.wait_until_blocked("a")
            for pid in list_descendants(int((tmp_path / "pid").read_text())):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        assert run.result().returncode == -signal.SIGKILL
        lab.list_converged_hosts()
    lab.assert_converges("a")


@pytest.mark.parametrize("stages", [("facts", "link"), ("transfer", "verify")])
def test_module_killed(lab, stages):
    for name, stage in zip("ab", stages):
        lab.block(name, stage)
    with lab.start_failing_run() as run:
        lab.kill_module("a")
        lab.kill_module("b")
    assert get_failures(run.result()).keys() == {"a", "b"}
    assert "c" in lab.list_converged_hosts()
    lab.assert_converges("ab")


@pytest.mark.parametrize(
    ("faults", "messages"),
    [
        (("503", "cut"), ("answered 503", "was interrupted")),
        (("altered", "truncated"), ("its sha256 is", "its sha256 is")),
    ],
)
def test_persistent_mirror_failure(lab, faults, messages):
    lab.mirror.faults = {lab.files[name].name: [fault] * 99 for name, fault in zip("ab", faults)}
    failed = get_failures(lab.run(fails=True))
    assert (messages[0] in failed["a"], messages[1] in failed["b"], lab.list_converged_hosts()) == (True, True, "c"), (
        failed
    )
    lab.mirror.faults = {}
    lab.assert_converges("ab")


def test_transient_mirror_failure(lab):
    lab.mirror.faults = {lab.files["a"].name: ["503", "drop", "stall"]}
    lab.assert_converges("a")
    assert not any(lab.mirror.faults.values())


def test_full_host_disk(lab):
    lab.request_new_packages(megabytes=8)
    with fill_disk(lab.disks["a"], 0), fill_disk(lab.disks["b"], 4096):  # a cannot receive, and b cannot link
        failed = get_failures(lab.run(fails=True))
    assert ("disk space" in failed["a"], "disk space" in failed["b"], lab.list_converged_hosts()) == (
        True,
        True,
        "c",
    ), failed
    lab.assert_converges("ab")


def test_full_controller_disk(lab):
    with fill_disk(lab.store, 0):
        failed = get_failures(lab.run(hosts="a", fails=True))
    assert ("disk space" in failed["a"], lab.list_converged_hosts()) == (True, ""), failed
    lab.assert_converges("a")


def test_host_lost_during_rollout(lab):
    host = lab.hosts["b"]
    lab.block("b", "link")
    with lab.start_failing_run(playbook="upgrade", vars={"stack_batch": 3}) as run:
        lab.wait_until_blocked("b")
        run_command(
            *PODMAN, "network", "disconnect", lab.fleet.name, host.container
        )  # so that the controller gets no TCP reset
        lab.kill_module("b")
        run.exception()
    run_command(*PODMAN, "network", "connect", f"--ip={host.address}", lab.fleet.name, host.container)
    assert (get_states(run.result()), lab.list_converged_hosts()) == (
        {"a": "upgraded", "b": "lost", "c": "upgraded"},
        "ac",
    )
    lab.assert_converges("b")


def test_concurrent_controllers(lab, tmp_path):
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda store: lab.run(hosts="ab", vars={"stack_store": store}), [lab.store, tmp_path]))
    assert lab.list_converged_hosts() == "ab"
    assert {host for run in runs for host, _task in run.changed} == {"a", "b"}
    assert not lab.run(hosts="a").changed


def test_shared_home_directory(lab):
    def run(playbook, number):
        home = {"ansible_user": "user", "stack_root": "~/gpufleet", "stack_cache_dir": "~/.cache/gpufleet"}
        return lab.run(playbook, "ab", home | select_release(number)), run_command(
            lab.fleet.directory / "home/gpufleet/envs/base/bin/app"
        )

    assert run("site", 1)[1] == "1.0"
    assert run("site", 2)[1] == "2.0"
    rolled, version = run("rollback", 2)
    assert (get_states(rolled), version) == (dict.fromkeys("ab", "rolled_back"), "1.0")
