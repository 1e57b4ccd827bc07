"""The host functions that configure, stop and start the H2O service."""

import os
import pwd
import time
from pathlib import Path
from typing import TypedDict

from .._common.changes import Changes
from .._common.errors import CommandError, InputError
from .._common.ownership import list_mount_points
from .._common.process import run
from .._common.protocol import ModuleCall, Result
from .._common.systemd import get_unit_state, systemctl
from .cloud import get_status
from .layout import DATA, SERVICE
from .managed_files import FileSpec, get_uid, sync_files
from .node import NodeRecord, is_running, read_manifest

# Release 0.1.0 stored a copy of the configuration here, including the credentials.
_LEGACY_COPY = Path("/run/h2o3-order.json")


class ConfigureParams(TypedDict):
    user: str
    files: dict[str, FileSpec]
    node: NodeRecord


def configure_node(call: ModuleCall[ConfigureParams]) -> Result:
    """Write the node's files, and return whether it must `restart`. A running node is not stopped."""
    user, files, record = call.params["user"], call.params["files"], call.params["node"]
    changes = Changes(call.check_mode)
    for name in sorted({file["owner"] for file in files.values()} - {user}):
        if get_uid(name) is None:
            raise InputError(f"Invalid users item '{name}'", "the host has no such user", "Correct `users`.")
    _create_account(user, changes)
    sync_files(files, record, changes)

    unit = get_unit_state(SERVICE)
    changes.record(SERVICE, unit.get("UnitFileState") or None, "enabled")
    if changes and not call.check_mode:
        systemctl("enable", SERVICE)  # this also makes systemd reload the unit
    if not call.check_mode:
        _LEGACY_COPY.unlink(missing_ok=True)
    if not is_running(unit, record):
        return changes.result(restart=True)
    # A node that does not respond may only be busy, and a restart would lose the cluster's data.
    return changes.result(restart=get_status(record["endpoint"]).size not in (None, record["endpoint"]["cluster_size"]))


def stop_service(call: ModuleCall[None]) -> Result:
    has_process = get_unit_state(SERVICE)["MainPID"] != "0"
    if has_process and not call.check_mode:
        systemctl("stop", SERVICE)
    return {"changed": has_process}


def start_service(call: ModuleCall[None]) -> Result:
    if not call.check_mode:
        systemctl("daemon-reload")
        systemctl("start", SERVICE)
    return {"changed": True}


def wait_for_cluster(call: ModuleCall[int]) -> Result:
    """Wait up to `params` seconds until the node sees all members, and they are healthy."""
    deadline, manifest = time.monotonic() + call.params, read_manifest()
    if not manifest:
        raise AssertionError("configure_node has not written the manifest")
    endpoint = manifest["node"]["endpoint"]
    while error := get_status(endpoint).error:
        has_exited = get_unit_state(SERVICE)["MainPID"] == "0"
        if has_exited or time.monotonic() > deadline:
            log = run(["journalctl", "--unit", SERVICE, "--lines=15", "--output=cat", "--no-pager"]).stdout
            raise CommandError(
                "H2O has exited" if has_exited else f"H2O is not ready after h2o_service_timeout={call.params} seconds",
                f"{error}. Its log ends:\n{log}",
                f"Check that ports {endpoint['port']} and {endpoint['port'] + 1} are free, and open between the nodes.",
            )
        time.sleep(1)
    return {"changed": False}


def _create_account(user: str, changes: Changes) -> None:
    if get_uid(user) is None:
        changes.record(f"user {user}", None, "present")
        if not changes.check_mode:
            run(["useradd", "--system", "--home-dir", DATA, "--shell", "/bin/false", "--user-group", "--", user]).check(
                f"Cannot add the user {user}", "Create the user, or choose another `user`."
            )
    if not DATA.exists() or DATA.stat().st_uid != get_uid(user):
        changes.record(str(DATA), None, f"owned by {user}")
        if not changes.check_mode:
            DATA.mkdir(0o750, exist_ok=True)
            _change_owner(DATA.resolve(), pwd.getpwnam(user))


def _change_owner(root: Path, account: pwd.struct_passwd) -> None:
    """Give `account` the directory `root`, and the files in it that the previous account owns, except in mounts."""
    previous_uid, mount_points = root.stat().st_uid, list_mount_points(root)
    if previous_uid != 0:  # root's files are the administrator's
        for parent, directories, files, descriptor in os.fwalk(root):
            directories[:] = [name for name in directories if Path(parent, name) not in mount_points]
            for name in (*directories, *(name for name in files if Path(parent, name) not in mount_points)):
                if os.lstat(name, dir_fd=descriptor).st_uid == previous_uid:
                    os.chown(name, account.pw_uid, account.pw_gid, dir_fd=descriptor, follow_symlinks=False)
    os.chown(root, account.pw_uid, account.pw_gid)
