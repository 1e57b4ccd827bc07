"""Set up and remove an nginx instance, which shares only its executable with the distribution's."""

import contextlib
import os
import pwd
import shutil
import socket
import stat
from pathlib import Path
from typing import Optional, TypedDict

from .._common.changes import Changes, read_exact_text
from .._common.errors import CommandError, FetchError, InputError
from .._common.files import data_digest, read_document, write_document
from .._common.process import run
from .._common.protocol import ModuleCall, Result
from .._common.secrets import Secret
from .._common.systemd import get_unit_state
from .._common.units import UNIT_DIRECTORY, disable_unit, enable_unit, has_systemd, remove_units, write_units
from .._facts.reading import read_system_file
from .._facts.system import read_os_info
from .._os_packages.install import install_missing
from .._os_packages.manager import create_manager
from .client import Client, Endpoint, SourceError
from .configuration import Kind, Layout, Settings, get_cache_directory, render_configuration, render_unit

FORMAT = 1
_MAX_WORKER_COUNT = 8
_SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"  # systemd's
_START_BLOCKER = "nginx.service.d/gpufleet-install.conf"


class InspectionParams(TypedDict):
    kind: Kind
    peer: Optional[str]  # the address of a client


class RemovalParams(TypedDict):
    kind: Kind


class Inspection(TypedDict):
    certificate: str
    password_entry: str
    local_address: Optional[str]  # from which this host reaches `peer`


class InstanceParams(TypedDict):
    settings: Settings
    endpoint: Endpoint
    key: Optional[str]  # None keeps the existing one
    password_entry: str
    username: str
    password: str  # only to probe the instance


def inspect_instance(call: ModuleCall[InspectionParams]) -> Inspection:
    etc, local_address = Layout.create(call.params["kind"]).etc, None
    if call.params["peer"]:
        with contextlib.suppress(OSError):
            family, _type, _protocol, _name, peer = socket.getaddrinfo(call.params["peer"], 9)[0]
            with socket.socket(family, socket.SOCK_DGRAM) as sock:
                sock.connect(peer)  # it only selects the route, and sends nothing
                local_address = sock.getsockname()[0]
    return {
        "certificate": read_exact_text(etc / "certificate.pem") if (etc / "key.pem").exists() else "",
        "password_entry": read_exact_text(etc / "htpasswd"),
        "local_address": local_address,
    }


def install_instance(call: ModuleCall[InstanceParams]) -> Result:
    params, settings, changes = call.params, call.params["settings"], Changes(call.check_mode)
    layout, cache_directory = Layout.create(settings["kind"]), get_cache_directory(settings)
    if not has_systemd():
        next_step = "Name a host that has it in " + ("stack_relays." if cache_directory else "relays_server.")
        raise InputError(f"Cannot install {layout.unit}", "systemd does not run on this host", next_step)
    if cache_directory:
        _require_traversable_parents(cache_directory)
    else:
        _allow_traversal(settings, changes)
    _install_nginx(changes)
    _create_user(layout.name, changes)
    _create_directory(layout.etc, 0o750, "root", layout.name, changes)
    if cache_directory:
        _create_directory(cache_directory, 0o700, layout.name, layout.name, changes)

    has_ipv6 = bool(read_system_file(Path("/proc/net/if_inet6")))
    configuration = render_configuration(settings, layout, min(os.cpu_count() or 1, _MAX_WORKER_COUNT), has_ipv6)
    unit, upstream = render_unit(settings, layout), settings["upstream"]
    changes.write(layout.etc / "nginx.conf", configuration, 0o644)
    if params["key"]:
        if not call.check_mode:  # so that an interrupted run leaves no certificate with the wrong key
            (layout.etc / "certificate.pem").unlink(missing_ok=True)
        changes.write(layout.etc / "key.pem", Secret(params["key"]).reveal(), 0o600, secret=True)
        changes.write(layout.etc / "certificate.pem", params["endpoint"]["certificate"], 0o644, secret=True)
    changes.write(layout.etc / "htpasswd", params["password_entry"], 0o644, secret=True)  # read for each request
    if upstream:
        changes.write(layout.etc / "upstream.pem", upstream["certificate"], 0o644, secret=True)
    write_units({layout.unit: unit}, changes)

    # The state is written after the start, so that the run after an interrupted one restarts the instance too.
    old_state = _read_state(layout)
    digest = data_digest([configuration, unit, params["endpoint"], upstream])
    state = {"digest": digest, "cache_directory": cache_directory and str(cache_directory)}
    _start_unit(layout, changes, restart=state != old_state or _serves_deleted_directory(settings, layout))
    if old_state.get("cache_directory") not in (None, state["cache_directory"]):
        _remove_directory(Path(old_state["cache_directory"]), changes)
    if not call.check_mode:
        if state != old_state:
            write_document(layout.etc / "instance.json", FORMAT, state)
        _probe_instance(params, layout)
    return changes.result()


def remove_instance(call: ModuleCall[RemovalParams]) -> Result:
    """The nginx package stays, since something else may have come to use it."""
    layout, changes = Layout.create(call.params["kind"]), Changes(call.check_mode)
    remove_units([layout.unit], changes)
    if cache_directory := _read_state(layout).get("cache_directory"):
        _remove_directory(Path(cache_directory), changes)
    _remove_directory(layout.etc, changes)
    if _has_user(layout.name):
        changes.record(f"user {layout.name}", "present", None)
        if not call.check_mode:
            run(["userdel", layout.name]).check(f"Cannot delete the user {layout.name}", "End its processes.")
    return changes.result()


def _read_state(layout: Layout) -> Result:
    return read_document(layout.etc / "instance.json", FORMAT) or {}


def _install_nginx(changes: Changes) -> None:
    """Debian's package starts and enables a site on port 80. A drop-in blocks the start until it is disabled."""
    if not shutil.which("nginx", path=_SEARCH_PATH):
        if not changes.check_mode and not (UNIT_DIRECTORY / "nginx.service").is_symlink():  # a masked unit is one
            write_units({_START_BLOCKER: "[Unit]\nConditionPathExists=!/\n"}, Changes(check_mode=False))
        install_missing(create_manager(read_os_info()["package_manager"]), {"nginx": None}, changes)
    if (UNIT_DIRECTORY / _START_BLOCKER).exists():
        disable_unit("nginx.service", changes)
        remove_units([_START_BLOCKER], Changes(changes.check_mode))


def _has_user(name: str) -> bool:
    try:
        return bool(pwd.getpwnam(name))
    except KeyError:
        return False


def _create_user(name: str, changes: Changes) -> None:
    if not _has_user(name):
        changes.record(f"user {name}", None, "present")
        if not changes.check_mode:
            argv = ["useradd", "--system", "--user-group", "--no-create-home", "--home-dir=/", "--shell=/bin/false"]
            run([*argv, name]).check(f"Cannot create the user {name}", "Create it, with a group of that name.")


def _create_directory(path: Path, mode: int, owner: str, group: str, changes: Changes) -> None:
    if not path.is_dir():
        changes.record(str(path), None, "present")
    elif (actual_mode := stat.S_IMODE(path.stat().st_mode) & 0o777) != mode:
        changes.record(f"mode of {path}", f"{actual_mode:04o}", f"{mode:04o}")
    if not changes.check_mode:
        path.mkdir(mode, parents=True, exist_ok=True)
        if stat.S_IMODE(path.stat().st_mode) != mode:
            path.chmod(mode)
        if (path.stat().st_uid, path.stat().st_gid) != (pwd.getpwnam(owner).pw_uid, pwd.getpwnam(group).pw_gid):
            changes.record(f"owner of {path}", None, f"{owner}:{group}")
            shutil.chown(path, owner, group)


def _remove_directory(path: Path, changes: Changes) -> None:
    if path.is_dir():
        changes.record(str(path), "present", None)
        if not changes.check_mode:
            shutil.rmtree(path)


def _require_traversable_parents(cache_directory: Path) -> None:
    for parent in cache_directory.resolve().parents:
        if parent.exists() and not parent.stat().st_mode & stat.S_IXOTH:
            reason = f"nginx's user cannot enter {parent}"
            raise InputError(f"Cannot use {cache_directory}", reason, "Set relays_cache_dir to another directory.")


def _allow_traversal(settings: Settings, changes: Changes) -> None:
    """Let nginx's user open the world-readable files in the served directory. Its parents keep their modes."""
    path = Path(settings["directory"])
    if not path.is_dir():
        variable = "relays_store_dir" if settings["kind"] == "store" else "relays_export_dir"
        raise InputError(f"Cannot serve {path}", "the server has no such directory", f"Correct {variable}.")
    mode = stat.S_IMODE(path.stat().st_mode)
    if not mode & stat.S_IXOTH:
        if settings["kind"] == "export":
            raise InputError(f"Cannot serve {path}", f"its mode is {mode:04o}", "Run `chmod -R o+rX` on it.")
        changes.record(f"mode of {path}", f"{mode:04o}", f"{mode | stat.S_IXOTH:04o}")
        if not changes.check_mode:
            path.chmod(mode | stat.S_IXOTH)


def _serves_deleted_directory(settings: Settings, layout: Layout) -> bool:
    """Return whether the served directory was replaced after the instance started in it."""
    with contextlib.suppress(OSError):
        working_directory = f"/proc/{get_unit_state(layout.unit).get('MainPID')}/cwd"
        return settings["kind"] != "relay" and not os.path.samefile(working_directory, settings["directory"])
    return False


def _start_unit(layout: Layout, changes: Changes, restart: bool) -> None:
    try:
        enable_unit(layout.unit, changes, start=True, restart=restart)
    except CommandError as error:
        log = run(["journalctl", "--unit", layout.unit, "--lines=20", "--output=cat"]).stdout
        reason = "\n".join(dict.fromkeys(log.splitlines())) or error.reason
        next_step = "If the port is in use, set relays_port, relays_server_port or relays_export_port."
        raise CommandError(f"Cannot start {layout.unit}", reason, next_step) from error


def _probe_instance(params: InstanceParams, layout: Layout) -> None:
    url, upstream = params["endpoint"]["url"], params["settings"]["upstream"]
    try:
        Client(params["endpoint"], Secret(params["password"]), params["username"]).probe()
    except SourceError as error:
        next_step = f"See `journalctl -u {layout.unit}`, and check relays_server_address"
        next_step += f", relays_address, and that the firewall allows {upstream['url']}." if upstream else "."
        raise FetchError(f"{layout.unit} does not work at {url}", str(error), next_step) from error
