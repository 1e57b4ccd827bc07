"""The health rules in health.yml, verify, upgrade, rollback and the report, with a mock GPU on this machine."""

import json
import os

import pytest
from lab import nvml
from lab.fleet import Fleet
from lab.gpu_faults import add_node
from lab.playbook import run_playbook
from lab.releases import create_releases, get_states, select_release
from lab.saved_fleet import unreachable_host

ROW_PENDING = "GetRemappedRows", (0, 1, 1, 0)


@pytest.fixture
def gpu(tmp_path):
    return nvml.MockNvml(tmp_path / "nvml")


@pytest.fixture
def run(local, gpu, hooks, tmp_path):
    """Run a playbook, and add the log of its hooks to the result. The release's check replaces the GPU's kernel."""
    env = gpu.environ | {"PATH": f"{nvml.get_nvidia_smi().parent}:{os.environ['PATH']}"}
    check = {"name": "gpu", "script": str(tmp_path / "app.sh"), "gpu": True}
    settings = {"stack_driver": "keep", "stack_checks": [check], **hooks}

    def run_with_gpu(name, hosts="a", release=1, fails=False, **variables):
        (tmp_path / "hooks.log").write_text("")
        variables = settings | select_release(release) | variables
        result = local(f"playbooks/{name}.yml", hosts, env=env, vars=variables, fails=fails)
        result.hooks = (tmp_path / "hooks.log").read_text().splitlines()
        return result

    return run_with_gpu


def test_summary_includes_unreachable_host(run, gpu):
    gpu.set(*ROW_PENDING, gpu=0)
    with unreachable_host() as gone:
        result = run("health", {"gone": gone, "a": None}, fails=True)
    summary = result.get_result("Summary")
    assert (summary["faulty"], summary["unread"], result.changed) == (["a"], ["gone"], [])
    assert summary["msg"]["a"][0] == (
        "FAULT rows_pending - GPU 0000:17:00.0: a faulty memory row waits to be remapped. Next: reset the GPU"
    )


def test_faulty_host_is_upgraded_but_not_resumed(run, gpu):
    gpu.set(*ROW_PENDING, gpu=0)
    faulty = run("upgrade", fails=True)
    assert (get_states(faulty), faulty.hooks) == ({"a": "faulty"}, ["drain a"])
    assert "rows_pending" in run("verify", fails=True).get_result("Run the checks")["msg"]
    gpu.reboot()
    repaired = run("upgrade")
    assert (get_states(repaired), repaired.hooks) == ({"a": "upgraded"}, ["drain a", "resume a"])


@pytest.mark.slow
def test_only_new_fault_stops_rollout(run, gpu, tmp_path):
    run("site", "ab")
    script = f"printf '0 1 1 0' > {gpu.directory}/volatile/0.GetRemappedRows"
    (tmp_path / "inject.yml").write_text(json.dumps([{"ansible.builtin.raw": script}]))
    new = run("upgrade", "ab", release=2, fails=True, stack_drain=tmp_path / "inject.yml")
    assert (get_states(new), new.hooks) == ({"a": "failed", "b": "waiting"}, [])
    known = run("upgrade", "ab", release=2, fails=True)  # the release was not rejected
    assert (get_states(known), known.hooks) == ({"a": "faulty", "b": "faulty"}, ["drain a", "drain b"])

    (tmp_path / "busy.yml").write_text(json.dumps([{"ansible.builtin.set_fact": {"drain_jobs": ["job 7"]}}]))
    busy = run("upgrade", release=2, stack_drain=tmp_path / "busy.yml")
    assert (get_states(busy), busy.hooks) == ({"a": "busy"}, [])
    rollback = run("rollback", fails=True)
    assert (get_states(rollback), rollback.hooks) == ({"a": "faulty"}, ["drain a"])

    run("report", stack_report_dir=tmp_path / "report")
    [host] = json.loads((tmp_path / "report/report.json").read_text())["hosts"]
    assert (host["status"], [finding["rule"] for finding in host["health"]["findings"]]) == ("faulty", ["rows_pending"])
    assert host["gpus"][0]["metrics"]["temperature"] == 34


@pytest.mark.slow
def test_verify_reads_kernel_log_with_become():
    with Fleet() as fleet:
        variables = create_releases(fleet.directory)
        for user in ("sudoer", "user"):
            add_node(fleet, user, user=user).node.log_xid(119, gpu=0)
            (fleet.directory / f"kmsg-{user}").chmod(0o600)
        check = {"name": "gpu", "script": str(fleet.directory / "pass.sh"), "prefix": None, "gpu": True}
        (fleet.directory / "pass.sh").write_text("""echo '{"summary": "ran"}'""")
        fleet.set(**variables | {"stack_checks": [check], "stack_driver": "550", "stack_cuda": "none"})
        result = run_playbook("playbooks/verify.yml", inventory=fleet.inventory, fails=True)
        health = run_playbook("playbooks/health.yml", inventory=fleet.inventory, fails=True)
    assert [health.get_result("Read the host", user)["healthy"] for user in fleet.hosts] == [False, True]
    summaries = {user: result.get_result("Run the checks", user)["checks"][-1]["summary"] for user in fleet.hosts}
    assert summaries["sudoer"].startswith("FAULT xid_reset")
    assert "not read - Xid errors" in summaries["user"]
