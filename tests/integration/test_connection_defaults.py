"""Pipelining and keep-alive over real ssh and sudo, without any ansible.cfg."""

import re

import pytest
from lab import ROOT
from lab.fleet import Fleet
from lab.playbook import run_playbook


def test_connection_defaults(tmp_path):
    (tmp_path / "check.sh").write_text("""test $(id -u) = 0 && echo '{"summary": "root"}'""")
    verify = {"gpufleet.stack.stack_verify": {"checks": [{"name": "root", "script": str(tmp_path / "check.sh")}]}}
    with Fleet() as fleet:
        fleet.set(ansible_python_interpreter="/usr/bin/python3", ansible_become=True)
        fleet.add("default", user="sudoer")
        fleet.add("disabled", user="sudoer", vars={"ansible_pipelining": False})
        fleet.add("requiretty", user="user", vars={"ansible_become_password": "lab-password"}).run(
            "echo user:lab-password | chpasswd; printf 'Defaults requiretty\nuser ALL=(ALL) ALL\n' > /etc/sudoers.d/tty"
        )
        env = {"ANSIBLE_COLLECTIONS_PATH": ROOT / "collections"}
        run = run_playbook([verify, verify], "-vvv", inventory=fleet.inventory, env=env, cwd=tmp_path)

    def count(pattern):
        return [len(re.findall(f"<{host.address}> {pattern}", run.output)) for host in fleet.hosts.values()]

    assert [result["verified"] for result in run.get_results()] == [True] * 6
    assert count("PUT ") == [0, 2, 2]
    assert count("SSH: EXEC ssh .*sudo -H") == [2, 2, 3]  # sudo rejects one attempt per run
    assert count("SSH: EXEC ") == count("SSH: EXEC .*ServerAliveInterval=20")


@pytest.mark.slow
def test_hooks_get_keep_alive(tmp_path):
    (tmp_path / "hook.yml").write_text("[{ansible.builtin.raw: echo hook}]")
    with Fleet() as fleet:
        fleet.set(ansible_python_interpreter="/usr/bin/python3", stack_drain=tmp_path / "hook.yml")
        fleet.add("default")
        fleet.add("custom", vars={"ansible_ssh_extra_args": "-o ServerAliveInterval=7"})
        run = run_playbook([{"include_role": {"name": "gpufleet.stack.drain"}}], "-vvv", inventory=fleet.inventory)
    commands = [re.findall(f"<{host.address}> SSH: EXEC .*echo hook", run.output)[0] for host in fleet.hosts.values()]
    assert [re.findall(r"ServerAliveInterval=(\d+)", command) for command in commands] == [["20"], ["7"]]
