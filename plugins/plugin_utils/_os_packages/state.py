"""A host's package sources, keys and installed packages, saved beside its facts as the input of a bundle."""

import json
from pathlib import Path
from typing import cast
from urllib.parse import quote

from ...module_utils._common.errors import InputError
from ...module_utils._common.files import read_document, write_text
from ...module_utils._os_packages.offline import PackageState, read_package_state
from .._ansible.context import TaskContext
from .._ansible.options import to_builtin
from .._ansible.overlay import Overlay

FORMAT = 1
STATE_DIRECTORY = "packages"


def get_state_path(context: TaskContext) -> Path | None:
    """Return the state file of the system that the task changes: an image, a delegate or the host."""
    directory = context.get_variable("stack_facts_dir")
    name = context.image_name or context.delegate or context.host_name
    return Path(directory, STATE_DIRECTORY, f"{quote(name, safe='')}.json").expanduser() if directory else None


def save_package_state(context: TaskContext, path: Path) -> None:
    """Write the state to `path` with mode 0600, since a source's URL may contain credentials."""
    context.hide_module_output()
    state = to_builtin(context.call(read_package_state, None))
    write_text(path, json.dumps({**state, "format": FORMAT}), 0o600)


def load_package_state(context: TaskContext) -> PackageState:
    path, overlay = get_state_path(context), Overlay.create(context.get_variable("ansible_check_mode"))
    if not path or not (state := read_document(overlay.get_read_path(path), FORMAT)):
        raise InputError(
            "Cannot bundle OS packages",
            f"{path} is missing or names no package manager" if path else "stack_facts_dir is not set",
            "Run plan.yml against the hosts with stack_facts_dir set, and use the whole directory here.",
        )
    return cast("PackageState", state)
