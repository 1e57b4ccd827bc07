"""A driver through upgrade.yml and rollback.yml, with real apt and the lab's mock packages."""

import pytest
from lab import ROOT, nvidia, run_command
from lab.fleet import Fleet
from lab.playbook import run_playbook
from lab.releases import create_releases, get_states, select_release

pytestmark = pytest.mark.slow

OLD, NEW = "570.86.15", "580.65.06"
# The packages' libcuda cannot run a kernel, so the check gets one that can.
PRELOAD = "import ctypes, sys; 'gpu_kernel' in str(sys.orig_argv) and ctypes.CDLL('/opt/libcuda.so')"
# A container cannot reboot, so its shutdown only unloads the loaded driver, and its boot id is the list of those calls.
REBOOTS = """
rm /usr/sbin/shutdown; echo first > /run/boots
printf '#!/bin/sh\\n%s\\n' 'rm -rf /run/lab-loaded /run/gpufleet; date +%s%N >> /run/boots' > /usr/sbin/shutdown
printf '#!/bin/sh\\n%s\\n' 'case $1 in */boot_id) set /run/boots; esac; exec /bin/cat "$@"' > /usr/local/bin/cat
chmod +x /usr/sbin/shutdown /usr/local/bin/cat
"""


def test_driver_upgrade_and_rollback():
    with Fleet() as fleet:
        (host,) = nvidia.add_hosts(fleet, "ubuntu2204")
        library = fleet.directory / "libcuda.so"
        run_command(
            "gcc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", library, ROOT / "tests/unit/verify/fake_cuda.c"
        )
        host.put(library, "/opt/libcuda.so")
        host.run(f'echo "{PRELOAD}" >> /etc/python3.11/sitecustomize.py')
        host.run(REBOOTS)
        variables = create_releases(fleet.directory)
        variables["stack_mirrors"]["cuda"] = f"{fleet.mirror.url}/cuda"
        fleet.set(**variables, stack_driver=OLD)

        def run(playbook, fails=False, **overrides):
            state = get_states(
                run_playbook(f"playbooks/{playbook}.yml", inventory=fleet.inventory, vars=overrides, fails=fails)
            )
            actual = host.run("readlink /usr/lib/libcuda.so.1; ~sudoer/gpufleet/envs/base/bin/app")
            return [*state.values(), *actual.removeprefix("libcuda.so.").split()]

        assert run("site") == [OLD, "1.0"]
        assert run("upgrade", fails=True, stack_driver=NEW, **select_release(3)) == ["put_back", OLD, "1.0"]
        assert run("upgrade", fails=True, stack_driver=NEW, **select_release(2)) == ["unproven", NEW, "2.0"]
        for state in ("upgraded", "current"):
            assert run("upgrade", stack_allow_reboot=True, stack_driver=NEW, **select_release(2)) == [state, NEW, "2.0"]
        assert host.run("wc -l < /run/boots") == "2"
        assert run("rollback", fails=True) == ["unproven", OLD, "1.0"]
        host.run("/usr/sbin/shutdown")
        assert run("rollback") == ["rolled_back", OLD, "1.0"]
