"""The lab's side of a molecule scenario: `python -m lab.scenario STEP`, run by extensions/molecule/shared/.

`create` starts a daemon, which owns the fleet and its servers until `destroy` terminates it.
"""

import fcntl
import json
import os
import runpy
import signal
import sys
from pathlib import Path

import yaml
from ansible_collections.gpufleet.stack.plugins.module_utils._common.files import lock_file

from .fleet import Fleet, Host

SCENARIO = Path(os.environ["MOLECULE_SCENARIO_DIRECTORY"])
STATE = Path(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"])
INVENTORY = STATE / "inventory/lab.json"
PID_FILE = STATE / "daemon.pid"


def create():
    destroy()
    read_end, write_end = os.pipe()
    if os.fork():
        os.close(write_end)
        sys.exit(0 if os.read(read_end, 1) else 1)
    os.setsid()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with lock_file(PID_FILE), Fleet() as fleet:
        PID_FILE.write_text(str(os.getpid()))
        for platform in yaml.safe_load((SCENARIO / "molecule.yml").read_text())["platforms"]:
            fleet.add(**platform)
        if (SCENARIO / "fixtures.py").exists():
            runpy.run_path(str(SCENARIO / "fixtures.py"))["prepare"](fleet)
        INVENTORY.write_text(fleet.inventory.read_text())
        fleet.callback(INVENTORY.unlink, missing_ok=True)
        with (STATE / "daemon.log").open("w") as log:  # Ansible waits until its streams are closed
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        os.write(write_end, b"!")
        signal.pause()


def destroy():
    with PID_FILE.open("a") as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:  # locked, so the PID in the file is still the daemon's
            os.kill(int(PID_FILE.read_text()), signal.SIGTERM)
            fcntl.flock(stream, fcntl.LOCK_EX)


def track_writes():
    for host in _get_hosts().values():
        host.track_writes()


def assert_no_writes():
    if written := {name: paths for name, host in _get_hosts().items() if (paths := host.list_written_paths())}:
        sys.exit(f"Check mode wrote on the hosts: {json.dumps(written, indent=1)}")


def _get_hosts():
    hosts = json.loads(INVENTORY.read_text())["all"]["hosts"]
    return {name: Host(variables["lab_container"]) for name, variables in hosts.items()}


if __name__ == "__main__":
    {step.__name__: step for step in (create, destroy, track_writes, assert_no_writes)}[sys.argv[1]]()
