import os
import socket

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import CommandError
from ansible_collections.gpufleet.stack.plugins.module_utils._monitoring import check, slurm, sockets, textfile

FAULT = {"rule": "gpu_lost", "severity": "fault", "subject": "GPU 1", "evidence": "a", "action": "reboot"}
REASON = "gpufleet-health: gpu_lost on GPU 1 (reboot)"


def create_report(*findings, driver="ok", gpu_count=8):
    readings = [{"subject": "host", "metrics": {"driver": driver, "gpu_count": gpu_count}}]
    return {"findings": list(findings), "readings": readings, "unread": [], "hardware": "a", "samples": [1]}


@pytest.mark.parametrize(
    ("report", "state", "reason", "expected"),
    [
        (create_report(), "idle", "none", []),
        (create_report(FAULT | {"severity": "warning"}), "idle", "none", []),
        (create_report(FAULT), "allocated", "none", ["State=DRAIN", f"Reason={REASON}"]),
        (create_report(FAULT), "drained", REASON, []),
        (create_report(FAULT), "drained", "gpufleet-health: other", ["State=DRAIN", f"Reason={REASON}"]),
        (create_report(), "drained", REASON, ["State=RESUME"]),
        (create_report(driver="absent"), "drained", REASON, []),
        (create_report(driver="absent", gpu_count=0), "drained", REASON, ["State=RESUME"]),
        (create_report(), "draining@", REASON, []),
        (create_report(), "reboot^", REASON, []),
        *(
            (report, "drained", reason, [])
            for report in (create_report(), create_report(FAULT))
            for reason in ("new fan", "gpufleet", f"gpufleet, {REASON}", "Not responding")
        ),
    ],
)
def test_node_update(report, state, reason, expected):
    assert slurm.select_update(report, slurm.NodeStatus(state, reason)) == expected


def test_fault_under_load_is_not_resumed():
    reason = "gpufleet-health, resume manually: gpu_lost on GPU 1 (reboot)"
    update = slurm.select_update(create_report(FAULT), slurm.NodeStatus("allocated", "none"), ["gpu_lost"])
    assert update == ["State=DRAIN", f"Reason={reason}"]
    assert slurm.select_update(create_report(), slurm.NodeStatus("drained", reason), ["gpu_lost"]) == []


def test_reason_is_one_short_line():
    faults = [FAULT | {"subject": f'"{index}"\n'} for index in (0, 0, 1, 2, 3)]
    reason = "Reason=gpufleet-health: gpu_lost on ?0?? (reboot), gpu_lost on ?1?? (reboot) and 2 more"
    assert slurm.select_update(create_report(*faults), slurm.NodeStatus("idle", "none"))[1] == reason


def test_labels_are_escaped_and_series_are_unique():
    finding = FAULT | {"subject": 'a"b\\c\nd'}
    lines = textfile.format_metrics(create_report(finding, finding | {"evidence": "b"}), 60).splitlines()
    expected = r'gpufleet_health_finding{rule="gpu_lost",severity="fault",subject="a\"b\\c\nd",action="reboot"} 1'
    assert [line for line in lines if line.startswith("gpufleet_health_finding{")] == [expected]


def test_failed_check_replaces_the_metrics_and_follows_no_symlink(tmp_path, monkeypatch):
    def fail(_name, _params):
        raise CommandError("a", "b", "c")

    monkeypatch.setattr(textfile, "run_check", fail)
    (tmp_path / "other").write_text("unchanged")
    (path := tmp_path / textfile.FILE_NAME).symlink_to("other")
    with pytest.raises(CommandError):
        textfile.write_textfile({"directory": str(tmp_path), "interval_seconds": 60})
    assert "\ngpufleet_health_check_success 0\n" in path.read_text() and "findings" not in path.read_text()
    assert (path.stat().st_mode & 0o777, (tmp_path / "other").read_text()) == (0o644, "unchanged")
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(("installed", "peers", "user", "expected"), [(8, 4, None, 8), (7, 8, None, 8), (8, 8, 7, 7)])
def test_expected_gpu_count_and_samples(tmp_path, monkeypatch, installed, peers, user, expected):
    monkeypatch.setattr(check, "STATE_DIRECTORY", tmp_path)
    monkeypatch.setattr(check, "check_health", lambda params: create_report() | {"samples": [*params["samples"], 1]})
    monkeypatch.setattr(check, "list_findings", lambda _report, params: params["expected"])
    health = {"timeout_seconds": 60, "samples": [], "peers": {"a": {"gpu_count": peers}}}
    params = {"health": health | {"expected": {"gpu_count": user} if user else {}}, "gpu_count": installed}
    (tmp_path / "a.json").write_text("corrupt")
    reports = [check.run_check("a", params) for _index in range(2)]
    assert (reports[1]["findings"], reports[1]["samples"]) == ({"gpu_count": expected}, [1, 1])


def test_listeners_of_a_process():
    with socket.create_server(("127.0.0.1", 0)) as server:
        listeners = [(str(item.address), item.port) for item in sockets.list_listeners(os.getpid())]
        assert server.getsockname() in listeners
    assert sockets.list_listeners(0) == []
    assert not sockets._parse_endpoint(f"{'0' * 32}:24B8").address.is_loopback
