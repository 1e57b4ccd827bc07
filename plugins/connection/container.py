# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
name: container
short_description: Run tasks as root in a Docker or podman container
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - Role C(gpufleet.stack.image) points a host's tasks at the container in which it builds that host's image.
  - It ignores the host's address and user, supports pipelining, and needs only C(sh) and C(cat) in the container.
  - Commands get the controller's E(http_proxy), E(https_proxy) and E(no_proxy), which do not stay in the container.
extends_documentation_fragment: ansible.builtin.connection_pipelining
options:
  container:
    description: The container's ID.
    type: str
    required: true
    vars: [name: gpufleet_container]
  engine:
    description: The engine's executable.
    type: str
    default: podman
    vars: [name: gpufleet_engine]
"""

import os
import shlex
import subprocess
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.connection import ConnectionBase


class Connection(ConnectionBase):
    transport = "gpufleet.stack.container"
    has_pipelining = True

    def _connect(self) -> "Connection":
        self._connected = True
        return self

    def exec_command(self, cmd: str, in_data: bytes | None = None, sudoable: bool = True) -> tuple[int, bytes, bytes]:
        result = self._run_in_container(cmd, input=in_data or b"", stdout=subprocess.PIPE)
        return result.returncode, result.stdout, result.stderr

    def put_file(self, in_path: str, out_path: str) -> None:
        with open(in_path, "rb") as stream:
            self._copy_file(f"cat > {shlex.quote(out_path)}", stdin=stream)

    def fetch_file(self, in_path: str, out_path: str) -> None:
        with open(out_path, "wb") as stream:
            self._copy_file(f"cat {shlex.quote(in_path)}", stdin=subprocess.DEVNULL, stdout=stream)

    def close(self) -> None:
        self._connected = False

    def _copy_file(self, command: str, **streams: Any) -> None:
        result = self._run_in_container(command, **streams)
        if result.returncode:
            raise AnsibleError(f"`{command}` failed in the container: {result.stderr.decode(errors='replace')}")

    def _run_in_container(self, command: str, **streams: Any) -> subprocess.CompletedProcess[bytes]:
        # Given only a name, the engine takes the value from its environment, so no password is in the process list.
        proxies = [f"--env={name}" for name in ("http_proxy", "https_proxy", "no_proxy") if name in os.environ]
        options = ["--interactive", "--user=0:0", "--env=HOME=/root", *proxies, "--workdir=/"]
        argv = [self.get_option("engine"), "exec", *options, self.get_option("container"), "/bin/sh", "-c", command]
        return subprocess.run(argv, stderr=subprocess.PIPE, check=False, **streams)
