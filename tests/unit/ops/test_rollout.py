"""The controller's side of a rollback, and of a rollout's states."""

from unittest.mock import Mock

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.protocol import ModuleCall
from ansible_collections.gpufleet.stack.plugins.module_utils._state import drain
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planner.planner import build_plan
from ansible_collections.gpufleet.stack.plugins.plugin_utils._rollout import states, stored_plans
from ansible_collections.gpufleet.stack.plugins.plugin_utils._rollout.states import State
from ansible_collections.gpufleet.stack.plugins.plugin_utils._rollout.upgrade import find_cluster
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore
from lab.facts import create_facts

GPU_HOST = create_facts(gpus=["H100"], driver="570.86.15")


def test_stored_plan_is_redacted(tmp_path):
    store = ArtifactStore(Settings.read({"stack_store": tmp_path}.get))
    secrets = {"channels": ["https://example.org/t/s3cret/private"], "env_options": {"variables": {"KEY": "s3cret"}}}
    params = stored_plans.register_plan(build_plan(secrets, GPU_HOST), store)
    assert "s3cret" not in str(params)
    assert stored_plans.is_registered(params["plan"], store)
    assert not stored_plans.is_registered(params["plan"] | {"roles": ["another.role"]}, store)


def test_request_digest_is_stable():
    before, after = (build_plan({"driver": "570"}, facts) for facts in (create_facts(gpus=["H100"]), GPU_HOST))
    assert before["request"] == after["request"] != build_plan({"driver": "580"}, GPU_HOST)["request"]


def test_changed_driver_is_reinstalled():
    plan = build_plan({"profile": "pytorch"}, GPU_HOST)
    assert stored_plans.build_rollback_plan(plan, None)["roles"] == []
    rollback_plan = stored_plans.build_rollback_plan(plan, "570.86.15")
    assert rollback_plan["roles"] == ["gpufleet.stack.nvidia"]
    assert (rollback_plan["nvidia"]["driver"]["version"], rollback_plan["nvidia"]["driver"]["keep"]) == (
        "570.86.15",
        False,
    )


def test_cluster_needs_several_nodes():
    groups = {"two": ["a", "b"], "one": ["a"]}

    def find(override=None, **h2o):
        return find_cluster({"h2o": {"service": True, **h2o}}, override, groups)

    assert (find(cluster="two"), find("two")) == ("two", "two")
    assert {find(), find(cluster="one"), find("", cluster="two"), find(cluster="two", service=False)} == {None}


@pytest.fixture
def context(tmp_path, monkeypatch):
    monkeypatch.setattr(states, "get_run_directory", lambda: tmp_path)
    return Mock(host_name="a", check_mode=False)


def test_loop_failure_is_redacted(context):
    items = [{}, {"failed": True, "msg": "no https://me:pw@example.org"}]
    detail = states.get_error_messages({"msg": "One or more items failed", "results": items})
    states.record_state(context, State.AUTO_ROLLED_BACK, detail)
    assert states.load_statuses() == {"a": {"state": "put_back", "detail": ["no https://example.org"]}}


@pytest.mark.parametrize(
    ("status", "expected"), [("passed", "upgraded"), ("pending", "unproven"), ("skipped", "unproven")]
)
def test_success_needs_passed_checks(context, status, expected):
    checks = [{"name": "app", "status": "passed", "summary": ""}, {"name": "gpu", "status": status, "summary": ""}]
    assert states.record_verification(context, State.UPGRADED, [], checks)["stack_outcome"]["state"] == expected


@pytest.mark.parametrize(
    ("host_states", "canary_count", "expected"),
    [
        ("busy current unreachable waiting", 1, False),
        ("upgraded waiting", 1, True),
        ("upgraded waiting", 2, False),
        ("upgraded waiting", None, False),
        ("waiting", 0, True),
        ("current busy", None, True),
        *((f"{state} waiting", None, True) for state in ("refused", "put_back", "unproven", "lost", "failed")),
    ],
)
def test_phase_finished(host_states, canary_count, expected):
    statuses = [{"state": State(value)} for value in host_states.split()]
    assert states.is_phase_finished(statuses, canary_count) == expected


def test_hidden_job_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(drain.os, "geteuid", lambda: 1000)
    monkeypatch.setattr(drain, "inspect_gpus", lambda: {"driver": {"state": "mismatch"}})
    monkeypatch.setattr(drain, "list_gpu_jobs", list)
    monkeypatch.setattr(drain, "UVM_REFERENCE_COUNT", tmp_path / "refcnt")
    for count, expected in (("0\n", []), ("2\n", ["a process of another user"])):
        drain.UVM_REFERENCE_COUNT.write_text(count)
        assert drain.wait_until_idle(ModuleCall(0, None, False))["jobs"] == expected
