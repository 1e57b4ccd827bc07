"""A podman for image.yml, with a base in the shape of nvidia/cuda and a registry on loopback."""

import contextlib
import json
import shlex
import socket
import subprocess
import time
import uuid

from . import get_cached_directory, images, run_command
from .projects import write_files

# Like NVIDIA's: no Python, an entry point that prints a banner, and variables that must survive.
BASE = """
FROM {parent}
ENV NVIDIA_VISIBLE_DEVICES=all PATH=/usr/local/cuda/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
COPY files /
COPY banner /opt/nvidia/banner
COPY banner /root/.cache/from-the-base
ENTRYPOINT ["sh", "/opt/nvidia/banner"]
CMD ["echo", "the default command"]
"""
RUN_OPTIONS = [*(word for word in images.RUN if word.startswith("--ulimit")), "--network=none"]

# For the image of a lab host whose `user` runs podman without root. The host gets no further privilege, so containers
# share its /proc, network and name. Their storage must be a volume. The GPUs are a CDI device that sets a variable.
ROOTLESS = {
    "packages": ["podman", "runc", "uidmap", "libcap2-bin"],
    "script": """
        for kind in uid gid; do chmod u-s /usr/bin/new${kind}map; setcap cap_set$kind=ep /usr/bin/new${kind}map; done
        cd /etc/containers
        printf '[containers]\\nvolumes = ["/proc:/proc"]\\nnetns = "host"\\nutsns = "host"\\n' > containers.conf
        printf '[storage]\\ndriver = "overlay"\\nrunroot = "/run/c"\\ngraphroot = "/var/lib/c"\\n' > storage.conf
        printf '[[registry]]\\nlocation = "docker.io"\\nblocked = true\\n' > registries.conf
        mkdir /etc/cdi && echo '{"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu",
            "devices": [{"name": "all", "containerEdits": {"env": ["LAB_GPUS=all"]}}]}' > /etc/cdi/nvidia.json
    """,
}


class Engine(contextlib.ExitStack):
    """Leaving the `with` block removes the images that were built from its base. `files` are added to that base."""

    def __init__(self, directory, files=None):
        super().__init__()
        self.directory, self.executable = directory, directory / "podman"
        self.argv_log = directory / "argv.log"
        label = f"lab.engine={uuid.uuid4().hex[:8]}"
        self.repository = f"localhost/{label.replace('=', '-')}"
        self.base = f"{self.repository}/base:1"
        self.label_filter = f"--filter=label={label}"
        directory.mkdir()
        (directory / "registries.conf").write_text("")
        environment = f"CONTAINERS_REGISTRIES_CONF={directory}/registries.conf"
        self.executable.write_text(
            f'#!/bin/sh\necho "$@" >> {self.argv_log}\n{environment} exec {shlex.join(images.PODMAN)} "$@"\n'
        )
        self.executable.chmod(0o755)
        (directory / "banner").write_text('echo "== CUDA ==" >&2; export BANNER=shown; exec "$@"\n')
        (directory / "files").mkdir()
        write_files(directory / "files", files or {})
        (directory / "Containerfile").write_text(BASE.format(parent=images.get_image(script="rm /usr/bin/python3*")))
        self("build", "--layers=false", "--format=docker", f"--label={label}", "--tag", self.base, directory)
        self.callback(self._remove_images)

    def __call__(self, *args):
        return run_command(self.executable, *args)

    @property
    def variables(self):
        return {"image_engine": self.executable, "image_base": self.base, "image_run_options": RUN_OPTIONS}

    def inspect(self, image):
        return json.loads(self("image", "inspect", image))[0]

    def run(self, image, *command, options=()):
        return self("run", "--rm", *RUN_OPTIONS, *options, image, *command)

    def start_registry(self):
        """Start Debian's docker-registry, and return its endpoint."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        endpoint = f"127.0.0.1:{port}"
        storage = {"filesystem": {"rootdirectory": str(self.directory / "registry")}}
        (self.directory / "registry.yml").write_text(
            json.dumps({"version": 0.1, "storage": storage, "http": {"addr": endpoint}})
        )
        (self.directory / "registries.conf").write_text(f'[[registry]]\nlocation = "{endpoint}"\ninsecure = true\n')
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        server = self.enter_context(
            subprocess.Popen([_unpack_registry(), "serve", self.directory / "registry.yml"], **quiet)
        )
        self.callback(server.terminate)
        while server.poll() is None:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    return endpoint
            time.sleep(0.1)
        raise RuntimeError("docker-registry did not start")

    def _remove_images(self):
        while newest := self("images", "--quiet", self.label_filter).split():
            self("rmi", "--force", "--no-prune", newest[0])


def _unpack_registry():
    """Return its executable. Installing the package would start a registry on every address of this machine."""

    def unpack(directory):
        run_command("apt-get", "download", "docker-registry", cwd=directory)
        run_command("dpkg-deb", "--extract", next(directory.glob("*.deb")), directory)

    return get_cached_directory("deb", "docker-registry", unpack) / "usr/bin/docker-registry"
