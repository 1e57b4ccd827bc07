"""Prepare a provisioned container for its commit: add the entrypoint, and remove caches and credentials."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...module_utils._common.errors import CommandError, ConflictError
from ...module_utils._common.managed_files import get_digest_path
from ...module_utils._common.ownership import parse_mount_points
from ...module_utils._common.secrets import strip_credentials
from .._ansible.context import TaskContext
from .contents import ENTRYPOINT, exclude_mounts, list_cache_paths, render_entrypoint


def write_entrypoint(container: TaskContext, activate: str | None, base_entrypoint: Sequence[str]) -> str:
    """Write the entrypoint, and return the PATH that `activate` gives."""
    _write_file(container, ENTRYPOINT, render_entrypoint(activate))
    path = _run_script(container, f"chmod 755 {ENTRYPOINT} && {ENTRYPOINT} printenv PATH", "Cannot activate the stack")
    _write_file(container, ENTRYPOINT, render_entrypoint(activate, base_entrypoint))
    return path.strip()


def clean_container(
    container: TaskContext, changes: Mapping[str, str], plan: Mapping[str, Any], secrets: Sequence[str]
) -> None:
    """Delete the caches among `changes`, and remove `secrets` from the other changed files."""
    mountinfo = _run_script(container, "cat /proc/self/mountinfo", "Cannot list the container's mounts")
    changes = exclude_mounts(changes, parse_mount_points(mountinfo.encode(errors="surrogateescape")))
    cache_paths = list_cache_paths(changes, plan)
    _run_script(container, "xargs -0r rm -rf --", "Cannot remove the caches", "\0".join(cache_paths))
    if secrets:
        _remove_secrets(container, [path for path, kind in changes.items() if kind != "D"], secrets)


def _remove_secrets(container: TaskContext, paths: Sequence[str], secrets: Sequence[str]) -> None:
    """Strip the credentials from URLs in text files. Fail if one of `secrets` occurs anywhere else in `paths`."""
    # They are sent on standard input, to a file system that is not part of the image.
    _write_file(container, "/dev/shm/gpufleet-secrets", "\n".join(secrets))
    search = (
        "xargs -0r sh -c 'find \"$@\" -maxdepth 0 -type f -print0' sh 2>/dev/null"  # a symlink may lead to a mount
        " | xargs -0r grep --files-with-matches --null -s -Ff /dev/shm/gpufleet-secrets -- || :"
    )
    matches = _run_script(container, search, "Cannot search for credentials", "\0".join(paths))
    for path in filter(None, matches.split("\0")):
        text = strip_credentials(_run_script(container, f"cat {shlex.quote(path)}", f"Cannot read {path}"))
        if "\0" in text or any(secret in text for secret in secrets):
            raise ConflictError(
                "Cannot commit the image",
                f"{path} contains a password or token from a URL in your variables",
                "Do not pass that URL to whatever wrote the file, or use a mirror without authentication.",
            )
        _write_file(container, path, text)
        digest_path = get_digest_path(Path(path))  # it would allow guessing the password offline
        _run_script(container, f"rm -f -- {shlex.quote(str(digest_path))}", f"Cannot remove {digest_path}")


def _write_file(container: TaskContext, path: str, text: str) -> None:
    _run_script(container, f"cat > {shlex.quote(path)}", f"Cannot write {path}", text)


def _run_script(container: TaskContext, script: str, error_summary: str, stdin: str = "") -> str:
    returncode, stdout, stderr = container.run_command(script, stdin.encode(errors="surrogateescape"))
    if returncode:
        next_step = (
            "Check that the base image has bash, coreutils, findutils and grep, and that the disk has free space."
        )
        raise CommandError(error_summary, stderr.decode(errors="replace"), next_step)
    return stdout.decode(errors="surrogateescape")
