"""The ssh defaults yield to the user's settings. `ssh -G` only reads the configuration."""

from unittest.mock import Mock

import pytest
from ansible import constants
from ansible.playbook.play_context import PlayContext
from ansible.plugins.loader import become_loader, connection_loader
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible import connection as defaults
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible import subtask

ANSIBLE_ARGS = "-o ControlMaster=auto -o ControlPersist=60s"


@pytest.fixture
def connect(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "DEFAULT_LOCAL_TMP", str(tmp_path))
    monkeypatch.delenv("ANSIBLE_PIPELINING", raising=False)

    def connect(ssh_config="", **variables):
        (tmp_path / "config").write_text(f"Include {tmp_path}/included\n")
        (tmp_path / "included").write_text(ssh_config)
        connection = connection_loader.get("ssh", PlayContext())
        variables = {"ansible_host": "gpu01", "ansible_ssh_common_args": f"-F {tmp_path}/config", **variables}
        connection.set_options(var_options=variables)
        for _contact in range(2):
            defaults.set_ssh_defaults(connection)
        return connection

    return connect


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, f"{ANSIBLE_ARGS} -o ServerAliveInterval=20"),
        ({"ssh_config": "Host other\n ServerAliveInterval 5"}, f"{ANSIBLE_ARGS} -o ServerAliveInterval=20"),
        ({"ssh_config": "Host gpu*\n ServerAliveInterval 5"}, ANSIBLE_ARGS),
        ({"ssh_config": "Match user ann\n ServerAliveInterval 5", "ansible_user": "ann"}, ANSIBLE_ARGS),
        ({"ssh_config": "serveraliveinterval=0"}, ANSIBLE_ARGS),
        ({"ansible_ssh_extra_args": "-o ServerAliveInterval=0"}, ANSIBLE_ARGS),
        ({"ansible_ssh_args": "-C -oServerAliveInterval=7"}, "-C -oServerAliveInterval=7"),
        ({"ansible_ssh_args": "-C -4"}, "-C -4 -o ServerAliveInterval=20"),
    ],
)
def test_ssh_args(connect, settings, expected):
    assert connect(**settings).get_option("ssh_args") == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, True), ({"ansible_ssh_pipelining": False}, False), ({"ssh_config": "RequestTTY force"}, False)],
)
def test_pipelining_default(connect, settings, expected):
    assert defaults._can_enable_pipelining(connect(**settings)) == expected


def test_pipelining_from_environment(connect, monkeypatch):
    monkeypatch.setenv("ANSIBLE_PIPELINING", "false")
    assert not defaults._can_enable_pipelining(connect())


@pytest.mark.parametrize(
    ("method", "variables", "expected"),
    [("sudo", {}, True), ("sudo", {"ansible_become_exe": "dzdo"}, False), ("su", {}, False)],
)
def test_pipelining_under_become(connect, method, variables, expected):
    connection, become = connect(), become_loader.get(method)
    become.set_options(var_options=variables)
    connection.set_become_plugin(become)
    assert defaults._can_enable_pipelining(connection) == expected


def test_builtin_action_gets_keep_alive(connect, tmp_path, monkeypatch):
    connection = connect()
    connection.set_options(var_options={"ansible_host": "gpu01", "ansible_ssh_common_args": f"-F {tmp_path}/config"})
    assert "ServerAliveInterval" not in connection.get_option("ssh_args")
    reboot = Mock(run=lambda task_vars: {"ssh_args": connection.get_option("ssh_args")})
    monkeypatch.setattr(subtask, "action_loader", Mock(get=Mock(return_value=reboot)))
    monkeypatch.setattr(subtask, "_apply_action_arg_defaults", Mock())
    result = subtask.run_action(Mock(_connection=connection), {}, "ansible.builtin.reboot", {})
    assert result["ssh_args"].endswith("-o ServerAliveInterval=20")
