"""Debian images for hosts, built on this machine and tagged with the digest of their recipe."""

import os
import subprocess
import tempfile
import uuid

from ansible_collections.gpufleet.stack.plugins.module_utils._common.files import data_digest, lock_file

from . import CACHE, run_command

# crun refuses hybrid cgroups, and podman's default limits can exceed the hard ones.
CONTROLLER_SUITE = "trixie"  # the Python of bookworm is too old for a controller
PODMAN = ("podman", "--runtime", "runc")
RUN = (*PODMAN, "run", "--pull=never", "--ulimit=nofile=16384:16384", "--ulimit=nproc=16384:16384")

EMULATORS = {"ppc64el": "qemu-ppc64le"}
BASE_PACKAGES = "python3,systemd,systemd-sysv,openssh-server,sudo"
BASE_SCRIPT = """
useradd --create-home --shell /bin/bash user
useradd --create-home --shell /bin/bash sudoer
printf 'sudoer ALL=(ALL) NOPASSWD: ALL\\nDefaults umask=027\\n' > /etc/sudoers.d/lab
echo 'session optional pam_umask.so umask=027' >> /etc/pam.d/sshd
sed -i '/pam_motd\\|pam_nologin\\|pam_loginuid/d' /etc/pam.d/sshd
echo 'AuthorizedKeysFile /etc/ssh/lab.pub' > /etc/ssh/sshd_config.d/lab.conf
for name in root user sudoer; do su $name -c 'mkdir -p ~/.ansible/tmp'; done
rm -f /etc/systemd/system/timers.target.wants/* /usr/sbin/policy-rc.d
"""


def get_image(suite="bookworm", arch=None, packages=(), script=""):
    """Return an image's name. `packages` and the shell `script` form a layer, which is built online."""
    if arch in EMULATORS:
        run_command("update-binfmts", "--enable", EMULATORS[arch])
    base = _get_or_build([suite, arch, BASE_PACKAGES, BASE_SCRIPT], lambda name: _build_base(name, suite, arch))
    install = f"apt-get update\napt-get install -y --no-install-recommends {' '.join(packages)}\napt-get clean\n"
    script = (install if packages else "") + script
    return _get_or_build([base, script], lambda name: _build_layer(name, base, script)) if script else base


def _get_or_build(recipe, build):
    tag = data_digest(recipe)[:12]
    name = f"localhost/gpufleet-lab:{tag}"
    with lock_file(CACHE / f"image-{tag}.lock"):
        if subprocess.run([*PODMAN, "image", "exists", name]).returncode:
            build(name)
    return name


def _build_base(name, suite, arch):
    with tempfile.TemporaryDirectory() as directory:
        run_command(
            "mmdebstrap",
            "--variant=apt",
            f"--include={BASE_PACKAGES}",
            *([f"--arch={arch}"] if arch else []),
            '--customize-hook=chroot "$1" sh -ec "$SCRIPT"',
            suite,
            f"{directory}/root.tar",
            env=os.environ | {"SCRIPT": BASE_SCRIPT},
        )
        run_command(*PODMAN, "import", f"{directory}/root.tar", name)


def _build_layer(name, base, script):
    container = f"lab-build-{uuid.uuid4().hex[:8]}"
    try:
        run_command(*RUN, f"--name={container}", "--env=DEBIAN_FRONTEND=noninteractive", base, "sh", "-ec", script)
        run_command(*PODMAN, "commit", container, name)
    finally:
        run_command(*PODMAN, "rm", "--force", "--ignore", container)
