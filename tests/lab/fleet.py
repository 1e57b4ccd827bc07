"""Hosts for one test: containers with systemd and sshd, on an isolated network."""

import contextlib
import json
import random
import socket
import tempfile
import time
import uuid
from pathlib import Path

from . import images, run_command
from .images import PODMAN
from .server import Server
from .tools import get_tool_prefix

# The paths that sshd, Ansible itself or a query of rpm's database writes, whatever the playbook does.
IGNORED_PATHS = r"/tmp|/var/tmp|(/var/log|/var/lib/sudo|.*/\.ansible)(/.*)?|/var/lib/rpm/rpmdb\.sqlite-(shm|wal)"
SSH_ARGS = (
    "-F none -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o ControlMaster=auto -o ControlPersist=60s"
    " -o Ciphers=aes128-gcm@openssh.com -o KexAlgorithms=curve25519-sha256"  # the fastest
)


class Host:
    def __init__(self, container):
        self.container = container

    def run(self, script, user="root"):
        """Run `script` in the container, without ssh, and return its stdout. Raise if it fails."""
        return run_command(*PODMAN, "exec", f"--user={user}", self.container, "sh", "-ec", script)

    def put(self, source, target):
        run_command(*PODMAN, "cp", source, f"{self.container}:{target}")

    def get(self, source, target):
        run_command(*PODMAN, "cp", f"{self.container}:{source}", target)

    def track_writes(self):
        self.run("touch /run/lab-write-marker")

    def list_written_paths(self):
        """Return the paths that changed since `track_writes`. A deleted file shows as its directory."""
        # A directory's ctime changes when the overlay copies it up, and an unpacked file's mtime is old.
        newer = "-newer /run/lab-write-marker -o -not -type d -cnewer /run/lab-write-marker"
        return self.run(f"find / -regextype egrep -xdev '(' {newer} ')' -not -regex '{IGNORED_PATHS}'").splitlines()


class Fleet(contextlib.ExitStack):
    """Leaving the `with` block removes every host, server and file of the fleet."""

    def __init__(self):
        super().__init__()
        self.name = f"lab-{uuid.uuid4().hex[:8]}"
        self.hosts = {}
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="lab-")))
        self.inventory = self.directory / "inventory.json"
        self._groups = {"all": {"hosts": {}, "vars": {}}}
        run_command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.directory / "key")
        # Without an explicit gateway, podman gives this machine no address on such a network.
        subnet = f"10.{random.randrange(96, 128)}.{random.randrange(256)}"
        self.address = f"{subnet}.1"
        addresses = (f"--subnet={subnet}.0/24", f"--gateway={self.address}")
        run_command(*PODMAN, "network", "create", "--internal", "--disable-dns", *addresses, self.name)
        self.callback(
            run_command, *PODMAN, "network", "rm", "--force", "--time=0", self.name
        )  # takes the hosts with it
        self.set(stack_store=str(self.directory / "store"))

    def add(self, name, user="root", groups=(), vars=None, online=False, memory=None, volumes=(), **image):
        """Start a host and wait for its sshd. Further keywords describe its image.

        `user` is the remote user: root, `user` (no sudo) or `sudoer`; each has umask 027.
        An `online` host can reach Debian's registry.
        """
        host = self.hosts[name] = Host(f"{self.name}-{name}")
        emulated = image.get("arch") in images.EMULATORS  # qemu-user cannot run systemd
        run_command(
            *images.RUN,
            "--detach",
            f"--name={host.container}",
            f"--hostname={name}",
            f"--network={self.name}",
            "--network=podman" if online else "--dns=none",
            *([f"--memory={memory}", f"--memory-swap={memory}"] if memory else []),
            *(f"--volume={volume}" for volume in (f"{self.directory}/key.pub:/etc/ssh/lab.pub:ro", *volumes)),
            images.get_image(**image),
            *(["sh", "-c", "mkdir -p /run/sshd && exec /usr/sbin/sshd -D"] if emulated else ["/sbin/init"]),
        )
        network = json.loads(run_command(*PODMAN, "inspect", host.container))[0]["NetworkSettings"]["Networks"][
            self.name
        ]
        host.address = network["IPAddress"]
        self._wait_for_sshd(host)
        self._groups["all"]["hosts"][name] = {
            "ansible_host": host.address,
            "ansible_user": user,
            "ansible_ssh_timeout": 120,  # a busy machine, or an emulated sshd, is slow to answer
            "ansible_ssh_private_key_file": str(self.directory / "key"),
            "ansible_ssh_args": SSH_ARGS,
            "ansible_control_path_dir": str(self.directory / "ssh"),  # a later fleet may get the same addresses
            "lab_container": host.container,
            **(vars or {}),
        }
        for group in groups:
            self._groups.setdefault(group, {"hosts": {}})["hosts"][name] = None
        self.set()
        return host

    def add_with_python(self, name, version):
        """Start a host without sudo whose only Python is conda-forge's `version`."""
        volume = f"{get_tool_prefix(f'python {version}.*')}:/opt/python:ro"
        host = self.add(name, user="user", script="rm /usr/bin/python3*", volumes=[volume])
        host.run(f"ln -s /opt/python/bin/python{version} /usr/bin/python3")
        return host

    def set(self, **variables):
        """Set `variables` for every host in the inventory."""
        self._groups["all"]["vars"].update(variables)
        self.inventory.write_text(json.dumps(self._groups, indent=1, default=str))

    def set_host_variables(self, name, **variables):
        self._groups["all"]["hosts"][name].update(variables)
        self.set()

    def set_group_variables(self, group, **variables):
        self._groups[group].setdefault("vars", {}).update(variables)
        self.set()

    def serve(self, directory):
        """Return a server for `directory` that the hosts and the controller reach at one URL. Add a host first."""
        return self.enter_context(Server(directory, self.address))

    def _wait_for_sshd(self, host, timeout_seconds=120):
        """Connect from the gateway's address, which fails immediately if the fleet's network is down."""
        deadline = time.monotonic() + timeout_seconds
        while True:
            try:
                return socket.create_connection((host.address, 22), 5, source_address=(self.address, 0)).close()
            except ConnectionRefusedError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)
