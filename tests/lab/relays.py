"""A store's server in a container, and the rate and byte count of a container's network link."""

import base64
import contextlib
import http.client
import ssl

from . import run_command
from .images import PODMAN

NGINX_IMAGE = {"packages": ["nginx-light"]}
MOUNT_POINT = '/home/user/my "lab" 100%'  # nginx's user cannot traverse the home directory


def add_store_server(fleet, name="server"):
    """Add a host that has the fleet's store mounted, and make it `relays_server`."""
    for directory in ("store", "ssh"):  # or their creation would count as a write to the mount point
        (fleet.directory / directory).mkdir(0o700, exist_ok=True)
    host = fleet.add(name, volumes=[f"{fleet.directory}:{MOUNT_POINT}"], **NGINX_IMAGE)
    host.run("chmod 700 /home/user")
    fleet.set(relays_server=name, relays_store_dir=f"{MOUNT_POINT}/store")
    return host


def get_network_command(host):
    """Return the prefix of a command that runs on this machine, in the network namespace of `host`."""
    pid = run_command(*PODMAN, "inspect", "--format={{.State.Pid}}", host.container)
    return ["nsenter", f"--target={pid}", "--net"]


def throttle_link(host, megabits_per_second):
    """Limit all that `host` sends."""
    shaping = ["tbf", "rate", f"{megabits_per_second}mbit", "burst", "128kb", "latency", "20ms"]
    run_command(*get_network_command(host), "tc", "qdisc", "replace", "dev", "eth0", "root", *shaping)


def count_sent_bytes(host):
    return int(host.run("cat /sys/class/net/eth0/statistics/tx_bytes"))


def get_status(endpoint, path, credentials=None):
    """Return the HTTP status of `path`, requested with `credentials` in the form `username:password`."""
    context = ssl.create_default_context(cadata=endpoint["certificate"])
    connection = http.client.HTTPSConnection(endpoint["url"].removeprefix("https://"), context=context, timeout=30)
    headers = {"Authorization": f"Basic {base64.b64encode(credentials.encode()).decode()}"} if credentials else {}
    with contextlib.closing(connection):
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status
