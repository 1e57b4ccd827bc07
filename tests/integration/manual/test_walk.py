"""A new user follows the manual: no root, a fresh Debian, real packages, and two hosts behind ssh."""

import json
import shlex

import pytest
from lab import manual
from lab.controller_session import ControllerSession
from lab.fleet import Fleet

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def session():
    """Follow the README, then install the collection with pip and leave the checkout."""
    with Fleet() as fleet:
        session = ControllerSession(fleet)
        for name in ("gpu01", "gpu02"):
            fleet.add(name)
        assert "science passed" in session.run_documented("README.md", "make run")
        session.create_venv()
        session.run_documented("README.md", "cp inventory")
        session.write_inventory()
        assert "gpu[01:02]" in session.run_documented("README.md", "gpufleet.stack.plan")
        assert "science passed" in session.run_documented("README.md", "gpufleet.stack.site")

        session.run_documented("docs/how-to/install.md", "pip install .")
        session.change_directory("work")
        session.write_inventory()
        yield session


def test_galaxy_build_excludes_user_files(session):
    build, install = (
        manual.find_command("docs/how-to/install.md", substring) for substring in ("collection build", "*.tar.gz")
    )
    isolation = "ANSIBLE_COLLECTIONS_PATH=~/galaxy ANSIBLE_COLLECTIONS_SCAN_SYS_PATH=false"
    session.run_shell(f"cd ~/stack; {build}; {isolation} {install}")
    installed = session.run_shell("ls ~/galaxy/ansible_collections/gpufleet/stack").split()
    assert "playbooks" in installed
    assert "fleet.yml" not in installed


def test_environments(session):
    session.write_file("environment.yml", "dependencies: [ripgrep]")
    session.run_tasks(
        manual.find_block("README.md", "conda_env").data
        + manual.find_block("docs/how-to/environments.md", "train").data,
        "gpu01",
    )
    activate = manual.find_command("docs/reference/conda.md", "activate NAME").replace("<stack_root>", "/opt/gpufleet")
    script = f"{activate.replace('NAME', 'research')}; rg --version"
    assert "ripgrep" in session.hosts["gpu01"].run(f"bash -ec {shlex.quote(script)}", user="user")


def test_cloning(session):
    gpu01, gpu02 = session.hosts.values()
    session.run_tasks([{"gpufleet.stack.conda_env": {"prefix": "/opt/envs/tuned", "packages": ["python"]}}], "gpu01")
    session.run_tasks(manual.find_block("docs/how-to/cloning.md", "conda_export").data, "gpu01")
    session.run_tasks(manual.find_block("docs/how-to/cloning.md", "gpu01.lock").data, "gpu02")
    assert gpu02.run("/opt/envs/tuned/bin/python -V") == gpu01.run("/opt/envs/tuned/bin/python -V")

    gpu01.run("echo mine > /opt/envs/tuned/notes")
    session.run_documented("docs/how-to/cloning.md", "gpufleet.stack.clone")
    assert gpu02.run("cat /opt/envs/tuned/notes") == "mine"


def test_report_upgrade_and_rollback(session):
    def has_tabulate():
        return [bool(host.run("find /opt/gpufleet/envs/base/bin -name tabulate")) for host in session.hosts.values()]

    session.write_inventory(stack_pip=["tabulate"])
    assert "2 drifted" in session.run_documented("docs/how-to/report.md", "gpufleet.stack.report")
    session.run_documented("docs/how-to/upgrade.md", "gpufleet.stack.upgrade")
    assert has_tabulate() == [True, True]
    for command in manual.find_block("docs/how-to/upgrade.md", "gpufleet.stack.rollback").commands:
        session.run_shell(command)
    assert has_tabulate() == [False, False]
    session.write_inventory()
    assert "2 as planned" in session.run_documented("docs/how-to/report.md", "gpufleet.stack.report")


def test_air_gap(session):
    """One machine is on both sides. The bundle's own tests cut the network."""
    steps = [
        manual.find_command("docs/how-to/air-gap.md", substring)
        for substring in ("stack.plan", "stack.bundle", "tar xf", "offline=")
    ]
    output = session.run_shell("\n".join([*steps[:2], "deactivate; export GPUFLEET_STORE=~/inside", *steps[2:]]))
    assert "science passed" in output


def test_runner(session):
    session.run_documented("docs/how-to/runner.md", "pip install ansible-runner")
    assert (
        json.loads(session.run_documented("docs/how-to/runner.md", "ansible-runner run"))["gpu02"]["profile"] == "base"
    )
    session.run_shell("ln -s ~/stack/examples")
    assert session.run_documented("docs/how-to/runner.md", "follow_run.py").endswith("successful")
