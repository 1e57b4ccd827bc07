"""A host's rollback target, with real transactions on synthetic packages."""

import json
import os
import signal

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.cache import Cache
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.module_utils._common.protocol import ModuleCall
from ansible_collections.gpufleet.stack.plugins.module_utils._environment import transaction, unlinking
from ansible_collections.gpufleet.stack.plugins.module_utils._environment.inspection import recover_transaction
from ansible_collections.gpufleet.stack.plugins.module_utils._environment.prefix import Prefix
from ansible_collections.gpufleet.stack.plugins.module_utils._state import history, rollback
from lab.conda import read_tree


class Host:
    def __init__(self, root):
        self.root, self.env = root, root / "env"

    def install(self, version):
        update = transaction.Transaction(Prefix(self.env))
        with update.acquire_lock(), update.atomic(""):
            unlinking.unlink_packages(update, update.prefix.list_dists(), {})
            files = ["bin/app", f"lib/{version}/data"]
            for name, text in {**dict.fromkeys(files, version), f"conda-meta/app-{version}-0.json": None}.items():
                (self.env / name).parent.mkdir(parents=True, exist_ok=True)
                (self.env / name).write_text(text or json.dumps({"files": files}))

    def create_candidate(self, request):
        plan = {"profile": "p"}
        return history.Candidate(
            {
                "root": self.root.as_posix(),
                "request": request,
                "plan": plan,
                "sets_driver": False,
                "prefixes": [str(self.env)],
            }
        )

    def verify(self, request, status="passed", applied=True):
        self.create_candidate(request).record(
            [], [dict({"status": status, "summary": "", "figures": {}}, name="app")], applied
        )

    def provision(self, *versions):
        for version in versions:
            self.install(version)
            self.verify(version)

    def restore(self, to="auto", check_mode=False):
        return rollback.restore_environments(ModuleCall({"root": str(self.root), "to": to}, Cache("/none"), check_mode))

    def roll_back(self, to="auto"):
        data = {"root": str(self.root), "to": self.restore(to)["to"], "reboot_required": False, "health": None}
        rollback.verify_restored(ModuleCall(data, Cache("/none"), False))
        return self.version

    @property
    def version(self):
        return (self.env / "bin/app").read_text()

    @property
    def snapshots(self):
        return sorted(path.read_text() for path in self.env.glob(".index/*/bin/app"))


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def test_second_rollback_goes_further_back(host):
    host.provision("1")
    assert host.snapshots == []
    host.provision("2", "3", "4")
    host.verify("4")
    assert host.snapshots == ["2", "3"]
    assert (host.roll_back(), host.snapshots) == ("3", ["2"])
    assert not host.restore()["needed"]
    assert (host.roll_back("previous"), host.snapshots) == ("2", [])
    assert not host.restore()["needed"]
    with pytest.raises(StackError, match="no earlier stack"):
        host.restore("previous")


def test_rolled_back_stack_leaves_history(host):
    host.provision("1", "2", "3")
    host.roll_back()
    host.provision("4")
    assert [host.roll_back(), host.roll_back("previous")] == ["2", "1"]


def test_check_mode_writes_nothing(host):
    host.provision("1", "2")
    before = read_tree(host.root)
    diff = host.restore(check_mode=True)["diff"][0]
    assert ("  app: 2" in diff["before"], "  app: 1" in diff["after"]) == (True, True)
    assert read_tree(host.root) == before


@pytest.mark.parametrize("status", ["failed", "pending", "skipped", None])
def test_unverified_changes_are_reverted(host, status):
    host.provision("1", "2")
    for version in "34":
        host.install(version)
        if status:
            host.verify(version, status)
    assert [host.roll_back(), host.roll_back(), host.roll_back("previous")] == ["2", "2", "1"]


def test_unreached_host_stays(host):
    host.provision("1", "2")
    host.create_candidate("3").save_rollback_target()
    host.verify("3", applied=False)
    assert not host.restore()["needed"]


@pytest.mark.parametrize(("installed", "expected"), [(None, "2"), ("3", "2"), ("2", "1")])
def test_unreached_host_stays_under_same_request(host, installed, expected):
    """The rollout stops before the host, upgrades it, or only repairs it."""
    host.provision("1", "2")
    rollback.record_pending_upgrade(ModuleCall({"root": str(host.root)}, Cache("/none"), False))
    if installed == "3":
        host.install(installed)
    host.verify("2", applied=bool(installed))
    assert host.roll_back() == expected


def test_noop_upgrade_preserves_snapshot(host):
    host.provision("1", "2")
    host.create_candidate("2").save_rollback_target()
    host.provision("2")
    assert (host.snapshots, host.roll_back()) == (["1"], "1")


def test_verified_requires_unchanged_host(host, monkeypatch):
    def is_verified(request):
        stack = {"root": str(host.root), "request": request}
        return rollback.save_rollback_target(ModuleCall(stack, Cache("/none"), True))["is_verified"]

    assert not is_verified("1")
    host.provision("1")
    assert (is_verified("1"), is_verified("2")) == (True, False)
    host.verify("1", "pending")
    assert not is_verified("1")
    host.verify("1")
    host.install("2")
    assert not is_verified("1")
    host.verify("1")
    assert is_verified("1")
    monkeypatch.setattr(rollback, "get_installed_driver_version", lambda: "580.2")
    assert not is_verified("1")


def test_unverified_environment_is_restored(host):
    host.install("1")
    host.create_candidate("2").save_rollback_target()
    host.install("2")
    assert host.roll_back("last") == "1"


def test_user_files_survive(host):
    host.provision("1", "2")
    (host.env / "lib/2/mine").write_text("mine")
    host.roll_back()
    assert sorted(path.name for path in host.env.glob("lib/*/*")) == ["data", "mine"]


def test_shared_root_rolls_back(host, monkeypatch):
    def run_on_hosts(function):
        for name in "ab":
            monkeypatch.setattr(history.socket, "gethostname", lambda name=name: name)
            yield function()

    for version in "123":
        host.install(version)
        list(run_on_hosts(lambda version=version: host.verify(version)))
    assert list(run_on_hosts(host.roll_back)) == ["2", "2"]


def test_driver_counts_as_change(host, monkeypatch):
    def load_driver(version):
        for module in (history, rollback):
            monkeypatch.setattr(module, "get_installed_driver_version", lambda: version)

    load_driver("535.1")
    host.provision("1", "2")
    load_driver("580.2")
    reply = host.restore()
    assert (reply["to"], reply["needed"], reply["driver"], host.version) == ("last", True, "535.1", "2")


def test_unmanaged_driver_survives(host, monkeypatch):
    host.provision("1")
    for module in (history, rollback):
        monkeypatch.setattr(module, "get_installed_driver_version", lambda: "580.2")
    for _attempt in range(2):
        host.create_candidate("2").save_rollback_target()
    host.install("2")
    reply = host.restore("last")
    assert (reply["driver"], host.version) == (None, "1")


def test_errors_precede_changes(host):
    with pytest.raises(StackError, match="no verified stack"):
        host.restore()
    host.provision("1")
    with pytest.raises(StackError, match="no earlier stack"):
        host.restore("previous")
    host.provision("2")
    (host.env / ".index").rename(host.root / "moved")
    with pytest.raises(StackError, match="snapshot is missing"):
        host.restore()
    assert host.version == "2"


def test_sigkill_leaves_consistent_stack(tmp_path):
    def kill_at(step):
        def count_calls(call):
            return lambda *args, **options: (
                call(*args, **options) if next(steps) else os.kill(os.getpid(), signal.SIGKILL)
            )

        steps = iter(range(step, -1, -1))
        for name in ("link", "unlink", "rename", "replace", "rmdir"):
            setattr(os, name, count_calls(getattr(os, name)))

    for step in range(1000):
        host = Host(tmp_path / str(step))
        host.provision("1", "2")
        if not (child := os.fork()):
            try:
                kill_at(step)
                host.roll_back()
            finally:
                os._exit(0)
        killed = os.waitpid(child, 0)[1]
        recover_transaction(Prefix(host.env), check_mode=False)
        assert [path.name for path in host.env.glob("lib/*")] == [host.version], step
        assert host.roll_back() == "1", step
        if not killed:
            break
    assert step > 20


def test_stored_keys(host):
    host.provision("1", "2")
    [directory] = (host.root / ".history").iterdir()
    stacks, verify = (json.loads((directory / name).read_text()) for name in ("stacks.json", "verify.json"))
    assert (stacks.pop("format"), stacks.pop("attempted"), list(stacks)) == (1, False, ["last", "previous"])
    assert [list(stack) for stack in stacks.values()] == [["checks", "driver", "envs", "plan", "request", "time"]] * 2
    assert verify.keys() >= {"checks", "format", "profile", "time", "verified"}
