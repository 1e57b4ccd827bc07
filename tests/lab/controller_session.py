"""A user without root on a fresh Debian controller, who runs the manual's commands against hosts behind ssh."""

import json
import shlex
import ssl

import yaml

from . import ROOT, manual, run_command
from .checkout import create_checkout
from .images import CONTROLLER_SUITE, PODMAN

TOOLS = ["apt-utils", "ca-certificates", "git", "jq", "make", "openssh-client"]
EXAMPLE = yaml.safe_load((ROOT / "inventory/fleet.example.yml").read_text())["all"]["vars"]


class ControllerSession:
    """A shell on the controller. `setup` runs before each command, to keep state such as the directory.

    The keywords are those of `Fleet.add`, for the controller. Every other host of the fleet is in the inventory.
    """

    def __init__(self, fleet, packages=(), volumes=(), **image):
        ca_volume = f"{ssl.get_default_verify_paths().cafile}:/etc/ssl/certs/ca-certificates.crt:ro"
        self.fleet = fleet
        image |= {"suite": CONTROLLER_SUITE, "packages": [*TOOLS, *packages]}
        self.controller = fleet.add("controller", online=True, volumes=[ca_volume, *volumes], **image)
        self.controller.put(create_checkout(fleet.directory / "stack"), "/home/user/stack")
        self.controller.run("chown -R user: /home/user")
        self.setup = "cd"
        self.run_shell("mkdir .ssh")
        self.write_file(".ssh/id_ed25519", (fleet.directory / "key").read_text())
        self.setup = "cd ~/stack"

    @property
    def hosts(self):
        return {name: host for name, host in self.fleet.hosts.items() if host is not self.controller}

    def run_shell(self, command):
        script = f"{self.setup}\n{command}"
        return self.controller.run(f"bash -e -o pipefail -c {shlex.quote(script)}", user="user")

    def run_documented(self, page, substring):
        return self.run_shell(manual.find_command(page, substring).replace("/etc/fleet.yml", "$PWD/fleet.yml"))

    def write_file(self, name, text):
        self.run_shell(f"umask 077; printf %s {shlex.quote(text)} > {name}")

    def create_venv(self):
        self.setup += "\n" + manual.find_command("README.md", "activate")

    def change_directory(self, directory):
        """Move to the new directory `directory` outside the checkout. The pages use two inventory names."""
        self.run_shell(f"mkdir ~/{directory}; ln -s fleet.yml ~/{directory}/inventory.yml")
        self.setup = f". ~/stack/.venv-run/bin/activate; cd ~/{directory}"
        self.write_file("ansible.cfg", manual.find_block("docs/how-to/install.md", "[defaults]").text)

    def write_inventory(self, groups=None, shared=True, **variables):
        """Write the example inventory's variables, with the lab's hosts.

        Unless the stack is `shared`, omit the example's variables, which enable `become`.
        """
        self.run_shell(f"ssh-keyscan {' '.join(host.address for host in self.hosts.values())} > ~/.ssh/known_hosts")
        hosts = {name: {"ansible_host": host.address} for name, host in self.hosts.items()}
        variables = (EXAMPLE if shared else {}) | {"ansible_user": "sudoer"} | variables
        self.write_file("fleet.yml", yaml.safe_dump({"all": {"hosts": hosts, "vars": variables}, **(groups or {})}))

    def run_tasks(self, tasks, hosts="all"):
        return self.run_plays([{"hosts": hosts, "gather_facts": False, "tasks": tasks}])

    def run_plays(self, plays):
        self.write_file("mine.yml", json.dumps(plays))
        return self.run_shell("ansible-playbook -i fleet.yml mine.yml")

    def remove_hosts(self):
        for name in self.hosts:
            run_command(*PODMAN, "rm", "--force", "--time=0", self.fleet.hosts.pop(name).container)
