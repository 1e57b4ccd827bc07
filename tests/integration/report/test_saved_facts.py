"""stack_saved_facts on only some hosts."""

import json
import sys

from lab.facts import create_facts
from lab.playbook import run_playbook


def test_live_host_follows_saved_host(tmp_path):
    live = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    (tmp_path / "hosts.json").write_text(
        json.dumps({"all": {"hosts": {"a": {"stack_saved_facts": True} | live, "b": live}}})
    )
    (tmp_path / "a.json").write_text(json.dumps(create_facts()))
    variables = {"stack_facts_dir": tmp_path, "stack_root": tmp_path / "root", "stack_report_dir": tmp_path / "report"}
    run = run_playbook("playbooks/report.yml", inventory=tmp_path / "hosts.json", vars=variables)
    assert [run.get_result("Compare the host with its plan", host)["skipped"] for host in "ab"] == [True, False]

    run = run_playbook("playbooks/report.yml", "--limit=a", inventory=tmp_path / "hosts.json", vars=variables)
    assert run.banners == ["Contact no host for a merge", "Contact no host if all facts are saved", "Summary"]
