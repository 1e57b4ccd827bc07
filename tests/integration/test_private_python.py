"""Hosts without Python 3.9, such as RHEL 7 and 8: standalone modules, the air gap, and POWER."""

import pytest
from lab import run_command
from lab.air_gap import AirGap
from lab.channel import Channel
from lab.fleet import Fleet
from lab.playbook import run_playbook
from lab.small_stack import VERIFIED, create_small_stack
from lab.tools import fetch_package, get_tool_prefix


@pytest.fixture
def fleet(tmp_path):
    with Fleet() as fleet:
        fleet.add_with_python("old", "3.6")
        fleet.set(**create_small_stack(tmp_path))
        yield fleet


def test_one_task_enables_standalone_modules(fleet):
    tasks = [
        {"gpufleet.stack.host_python": {}},
        {"name": "facts", "gpufleet.stack.gpu_facts": {}},
        {"name": "ping", "ansible.builtin.ping": {}},
    ]
    run = run_playbook(tasks, inventory=fleet.inventory)
    assert run.get_result("facts")["ansible_facts"]["gpu"]["private_python"] is True
    assert run.get_result("ping")["ping"] == "pong"


@pytest.mark.slow
def test_air_gap_without_python(fleet):
    host, air_gap = fleet.hosts["old"], AirGap(fleet)
    python_bundle = fleet.directory / "python.tar"
    offline = {
        "stack_offline": True,
        "stack_store": fleet.directory / "first",
        "stack_facts_dir": fleet.directory / "facts",
    }

    host.track_writes()
    rejected = run_playbook("playbooks/plan.yml", inventory=fleet.inventory, vars=offline, fails=True)
    assert "Run gpufleet.stack.python_bundle on a connected machine" in rejected.output

    variables = {"stack_bundle": python_bundle, "bundle_machines": ["x86_64"], "bundle_controller": False}
    run_playbook("playbooks/python_bundle.yml", inventory=fleet.inventory, vars=variables)
    planned = run_playbook(
        "playbooks/plan.yml", inventory=fleet.inventory, vars=offline | {"stack_bundle": python_bundle}
    )
    assert "Python 3.12" in planned.output
    assert host.list_written_paths() == []
    assert host.run("ls -A /home/user/.ansible/tmp") == ""

    air_gap.create_bundle()
    assert VERIFIED in air_gap.run_offline().output  # with an empty store: fleet.tar holds the Python too
    assert air_gap.run_offline().changed == []


def test_power_python_runs_on_glibc_217(tmp_path):
    micromamba = get_tool_prefix("micromamba") / "bin/micromamba"
    python, sysroot = tmp_path / "python", tmp_path / "sysroot"
    run_command(micromamba, "package", "extract", fetch_package("python 3.12.*", "linux-ppc64le")[1], python)
    run_command(micromamba, "package", "extract", fetch_package("sysroot_linux-ppc64le 2.17.*", "noarch")[1], sysroot)
    code = "import dataclasses, os; print(os.uname().machine, os.confstr('CS_GNU_LIBC_VERSION'))"
    emulator = ("qemu-ppc64le-static", "-L", sysroot / "powerpc64le-conda-linux-gnu/sysroot")
    assert run_command(*emulator, python / "bin/python3.12", "-c", code) == "ppc64le glibc 2.17"


@pytest.mark.slow
def test_power_host_without_python(tmp_path):
    """conda-forge's real Python for ppc64le, with Debian's libraries and `_ssl`, linked by the x86_64 micromamba."""
    x86_libraries = [f"{path}:{path}:ro" for path in ("/usr/lib64/ld-linux-x86-64.so.2", "/usr/lib/x86_64-linux-gnu")]
    ssl_module = "_ssl.cpython-311-powerpc64le-linux-gnu.so"
    micromamba = get_tool_prefix("micromamba") / "bin/micromamba"
    record, package = fetch_package("python 3.11.*", "linux-ppc64le")
    with Fleet() as fleet:
        host = fleet.add("power", user="user", volumes=x86_libraries, arch="ppc64el", script="rm /usr/bin/python3*")
        host.get(f"/usr/lib/python3.11/lib-dynload/{ssl_module}", tmp_path / ssl_module)
        channel = Channel(tmp_path / "channel", "linux-ppc64le")
        channel.add("micromamba", "2.0", files={"bin/micromamba": micromamba.read_bytes()})
        channel.add("openssl", "3.0", files={f"lib/python3.11/{ssl_module}": (tmp_path / ssl_module).read_bytes()})
        index = {key: record[key] for key in ("name", "version", "build", "build_number", "subdir")}
        channel.include(package, index | {"depends": ["openssl"]})
        fleet.set(stack_mirrors={"conda-forge": channel.url})
        tasks = [
            {"name": "python", "gpufleet.stack.host_python": {}},
            {"name": "facts", "gpufleet.stack.gpu_facts": {}},
        ]
        run = run_playbook(tasks, inventory=fleet.inventory)
    assert run.get_result("python")["interpreter"] == "/home/user/gpufleet/.python/ppc64le/bin/python3"
    assert run.get_result("facts")["ansible_facts"]["gpu"]["machine"] == "ppc64le"
