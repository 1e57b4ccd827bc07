"""The role powerai alone. The scenario `wmlce` runs it with a plan."""

import sys

from lab.os_repos import Package
from lab.playbook import run_playbook


def test_license_required_before_changes(tmp_path):
    tasks = [{"include_role": {"name": "gpufleet.stack.powerai"}}]
    variables = {"ansible_python_interpreter": sys.executable, "ansible_become": False, "powerai_home": tmp_path / "DL"}
    rejected = run_playbook(tasks, "--check", vars=variables, fails=True)
    assert "stack_accept_licenses: [ibm]" in rejected.output
    assert not rejected.changed

    accepted = run_playbook(tasks, "--check", "--diff", vars=variables | {"stack_accept_licenses": ["ibm"]})
    assert len(accepted.changed) == 3
    assert accepted.output.count("+PowerAI's license: accepted") == 1


def test_installed_role_has_no_task(tmp_path):
    home = tmp_path / "DL"
    scripts = {
        "license/bin/check-powerai-license.sh": f"test -e {home}/accepted",
        "license/bin/accept-powerai-license.sh": f"touch {home}/accepted",
        "tensorflow/bin/tensorflow-activate": "",
    }
    files = {f"DL/{path}": f"#!/bin/sh\n{script}\n" for path, script in scripts.items()}
    Package("powerai", "1", files=files).write_files(tmp_path)
    variables = {"ansible_python_interpreter": sys.executable, "ansible_become": False, "powerai_home": home}
    variables |= {"powerai_packages": [], "stack_accept_licenses": ["ibm"]}
    run = run_playbook([{"include_role": {"name": "gpufleet.stack.powerai"}}] * 2, vars=variables)
    assert [result["pending"] for result in run.get_results("Inspect the host")] == [["Accept PowerAI's license"], []]
    assert (home / "accepted").exists()
