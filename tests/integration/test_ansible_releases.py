"""The oldest supported controller, and the oldest supported Python on a host."""

import os

import pytest
from lab import ROOT, run_command
from lab.fleet import Fleet
from lab.playbook import run_playbook
from lab.small_stack import VERIFIED, create_small_stack
from lab.tools import OLDEST, get_controller_bin


@pytest.mark.slow
def test_unit_tests_pass_on_oldest_controller():
    bin_directory = get_controller_bin(*OLDEST)
    environment = os.environ | {"PATH": f"{bin_directory}:{os.environ['PATH']}"}
    output = run_command(bin_directory / "pytest", "tests/unit", "-m", "not slow", "-q", cwd=ROOT, env=environment)
    assert " passed" in output


def test_site_on_oldest_controller(tmp_path):
    with Fleet() as fleet:
        hosts = [fleet.add_with_python(name, version) for name, version in (("py36", "3.6"), ("py39", "3.9"))]
        fleet.set(**create_small_stack(tmp_path))

        def run_site(*arguments):
            return run_playbook("site.yml", *arguments, inventory=fleet.inventory, bin=get_controller_bin(*OLDEST))

        for host in hosts:
            host.track_writes()
        assert {name for name, _task in run_site("--check", "--diff").changed} == {"py36", "py39"}
        assert [host.list_written_paths() for host in hosts] == [[], []]

        first = run_site()
        assert VERIFIED in first.output
        assert first.get_result("Inspect the host", "py36")["interpreter"].startswith("/home/user/gpufleet/.python/")
        assert first.get_result("Inspect the host", "py39")["interpreter"] == "/usr/bin/python3"

        second = run_site()
        assert second.changed == []
        assert "[WARNING]" not in first.output + second.output
