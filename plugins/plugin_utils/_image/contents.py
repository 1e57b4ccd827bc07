"""Compute what is added to and removed from a container before its commit."""

import json
import os
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePath, PurePosixPath
from typing import Any

from ...module_utils._common import secrets
from ...module_utils._common.errors import ConflictError

ENTRYPOINT = "/usr/local/bin/gpufleet-entry"

_CACHES = ("/root/.ansible", "/root/.cache", "/tmp", "/var/tmp", "/var/cache", "/var/lib/apt/lists")
_BUILD_DIRECTORIES = (".python", "bazel", "build", "wheels")  # in the stack's root
_PRESERVED = ("/var/cache/debconf", "/var/cache/fontconfig", "/var/cache/ldconfig")
_URL = re.compile(r'://[^\s"]+')


def render_entrypoint(activate: str | None, base_entrypoint: Sequence[str] = ()) -> str:
    """Return a script that runs `activate`, in a function that hides the arguments, and then `base_entrypoint`."""
    command = shlex.join(["exec", *base_entrypoint])
    return f'#!/bin/bash\nenter() {{ {activate or ":"}; }}\nenter >&2 || exit\n{command} "$@"\n'


def exclude_mounts(changes: Mapping[str, str], mount_points: Collection[PurePath]) -> dict[str, str]:
    """Return a container's `changes` without mounted paths, which the engine lists as added but are the host's files.

    The parents of a mount point count as changed, so that they are not deleted whole.
    """
    mounted = tuple(f"{path}/" for path in mount_points if path.name)
    parents = {str(parent) for path in mount_points for parent in path.parents}
    unmounted = (path for path in changes if not f"{path}/".startswith(mounted))
    return {path: "C" if path in parents else changes[path] for path in unmounted}


def list_cache_paths(changes: Mapping[str, str], plan: Mapping[str, Any]) -> list[str]:
    """Return the topmost paths that `changes` adds to caches and build directories. The base's files stay."""
    directories = (
        *_CACHES,
        f"{plan['conda']['prefix']}/pkgs",
        *(f"{plan['root']}/{name}" for name in _BUILD_DIRECTORIES),
    )
    removable, preserved = (tuple(f"{directory}/" for directory in group) for group in (directories, _PRESERVED))
    added = {path for path, kind in changes.items() if kind == "A" and f"{path}/".startswith(removable)}
    added = {path for path in added if not f"{path}/".startswith(preserved)}
    return sorted(path for path in added if str(PurePosixPath(path).parent) not in added)


def find_credentials(settings: Any) -> list[str]:
    """Return the userinfo, conda tokens and query strings of all URLs in the JSON data `settings`."""
    urls = _URL.findall(os.path.expandvars(json.dumps(settings, ensure_ascii=False)))
    return sorted({part for url in urls for part in secrets.list_url_credentials(url)} - {"git@"})


def reject_credentials(variables: Mapping[str, str]) -> None:
    """Raise if an environment's `variables`, which the image would contain, have a credential."""
    if names := [name for name, value in variables.items() if secrets.is_credential(name, value)]:
        raise ConflictError(
            "Cannot build the image",
            f"it would contain the credential in {', '.join(names)}, from the environment's `variables`",
            "Leave that variable out for image.yml, and pass it to the container with --env or --secret.",
        )
