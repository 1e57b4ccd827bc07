"""Connection defaults for the collection's tasks: pipelining, ssh keep-alive and no compression.

Each applies only if the user has not set it.
"""

import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from ansible.plugins.action import ActionBase

from ...module_utils._common.files import data_digest, write_text
from ...module_utils._common.process import run
from .overlay import get_run_directory

# Without it, ssh waits for hours on a host that lost power, and Ansible holds the other hosts at that task.
KEEP_ALIVE_ARGS = "-o ServerAliveInterval=20"
_CONFIG_KEY = "gpufleet_ssh_config"  # among the connection's options, which Ansible resets for each loop item
_DISABLED_KEEP_ALIVE = re.compile(rb'(?im)^\s*ServerAliveInterval[\s=]+"?(0|none)\b')


class SshConfig(NamedTuple):
    """What the user's ssh arguments and configuration files say about one host."""

    sets_keep_alive: bool
    forces_tty: bool


class ConnectionDefaultsAction(ActionBase):
    """Sets the defaults on first contact with the host, so that a task that stays on the controller pays nothing."""

    def _low_level_execute_command(self, *args: Any, **kwargs: Any) -> Any:
        set_ssh_defaults(self._connection)
        return super()._low_level_execute_command(*args, **kwargs)

    def _execute_module(self, *args: Any, **kwargs: Any) -> Any:
        """Use pipelining, and fall back to a file transfer on a host whose sudoers has `requiretty`."""
        connection = self._connection
        set_ssh_defaults(connection)
        marker_path = _get_cache_path("requiretty", self._play_context.remote_addr)
        if _can_enable_pipelining(connection) and not (connection.become and marker_path.exists()):
            connection._options["pipelining"] = True  # set_option would also change the option's origin
            try:
                result = super()._execute_module(*args, **kwargs)
            finally:
                connection._options["pipelining"] = False
            if not (connection.become and _is_rejected_by_sudo(result)):
                return result
            write_text(marker_path, "")
        return super()._execute_module(*args, **kwargs)


def set_ssh_defaults(connection: Any) -> None:
    if connection.transport != "ssh" or _CONFIG_KEY in connection._options:
        return
    config = connection._options[_CONFIG_KEY] = _read_ssh_config(connection)
    ssh_args, origin = connection.get_option_and_origin("ssh_args")
    if origin == "default":
        ssh_args = ssh_args.removeprefix("-C ")  # compressing packages again costs more time than it saves
    connection.set_option("ssh_args", ssh_args if config.sets_keep_alive else f"{ssh_args or ''} {KEEP_ALIVE_ARGS}")


def export_keep_alive(action: ActionBase, host_name: str) -> None:
    """Give keep-alive to the later tasks of other collections on `host_name`, one of which may open the connection.

    It is an inventory variable, so a play's or a task's own variable overrides it.
    """
    connection = action._connection
    if connection.transport != "ssh" or connection.get_option("ssh_extra_args"):
        return
    set_ssh_defaults(connection)
    if not connection._options[_CONFIG_KEY].sets_keep_alive:
        action.add_host(host_name, host_vars={"ansible_ssh_extra_args": KEEP_ALIVE_ARGS})


def _can_enable_pipelining(connection: Any) -> bool:
    """Return False if the user has set the option, or if pipelining might fail in a way that is not detected."""
    become, transport = connection.become, connection.transport
    return (
        (transport == "local" or (transport == "ssh" and not connection._options[_CONFIG_KEY].forces_tty))
        and connection.get_option_and_origin("pipelining")[1] == "default"
        and (not become or (become.name == "sudo" and become.get_option("become_exe") == "sudo"))
    )


def _is_rejected_by_sudo(result: dict[str, Any]) -> bool:
    """Return whether sudo exited before the module started. Its message depends on the host's language."""
    return result.get("module_stdout") == "" and result.get("rc") == 1 and "sudo" in result["module_stderr"]


def _read_ssh_config(connection: Any) -> SshConfig:
    """Evaluate the configuration with `ssh -G`, which does not connect, once per run for each host."""
    argv = [connection.get_option("ssh_executable"), "-G", "-v"]
    for flag, name in (("-l", "remote_user"), ("-p", "port")):
        argv += [flag, str(value)] if (value := connection.get_option(name)) else []
    for name in ("ssh_args", "ssh_common_args", "ssh_extra_args"):
        argv += connection._split_ssh_args(connection.get_option(name) or "")
    argv += ["--", connection.get_option("host") or connection._play_context.remote_addr]

    cache_path = _get_cache_path("ssh-config", argv)
    if cache_path.exists():
        return SshConfig(*json.loads(cache_path.read_bytes()))
    result = run(argv, timeout=10)
    settings = result.stdout.splitlines()
    # ssh prints 0 for its default too, so only the arguments and the files show that the user chose it.
    paths = filter(os.path.isfile, re.findall(r"Reading configuration data ([^\r\n]+)", result.stderr))
    config = SshConfig(
        sets_keep_alive="serveraliveinterval 0" not in settings
        or "serveraliveinterval" in " ".join(argv).lower()
        or any(_DISABLED_KEEP_ALIVE.search(Path(path).read_bytes()) for path in paths),
        forces_tty="requesttty force" in settings,
    )
    write_text(cache_path, json.dumps(config))
    return config


def _get_cache_path(name: str, key: Any) -> Path:
    return get_run_directory() / name / data_digest(key)
