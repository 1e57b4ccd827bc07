"""Parse the `stack_` variables. An INI inventory and `-e key=value` give strings where YAML gives data."""

import functools
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml
from ansible.module_utils.parsing.convert_bool import boolean

from ...module_utils._common.errors import InputError, ParameterError

_HOST_DIRECTORIES = ("stack_root", "stack_cache_dir", "stack_build_dir")
_CONTROLLER_DIRECTORIES = ("stack_store", "stack_facts_dir")
_FREE_TEXT = ("stack_description", "stack_report_query")
_QUOTED_STRING_OR_UNICODE_SPACE = re.compile(r"""("(?:\\.|[^"\\])*"|'[^']*')|[^\S\x00-\x7f]""")


def parse_variable(name: str, value: Any, inventory_sources: Iterable[str]) -> Any:
    """Return `value` with inline lists and mappings parsed, and with environment variables in paths expanded."""
    if not name.startswith("stack_") or not isinstance(value, str) or name in _FREE_TEXT:
        return value
    if value.startswith(("[", "{")):
        return _parse_flow_collection(name, value)
    if " #" in value and _is_ini_comment(value[value.index(" #") :].rstrip(), tuple(inventory_sources)):
        reason = "INI's [group:vars] takes a comment as part of the value"
        raise InputError(f"Invalid {name}", reason, "Move the comment to its own line.")
    if name in _HOST_DIRECTORIES:
        return _parse_host_directory(name, value)
    return os.path.expandvars(value) if name in _CONTROLLER_DIRECTORIES else value


def parse_boolean(name: str, value: Any) -> bool:
    try:
        return str(value).lower() not in ("", "none") and boolean(value)
    except TypeError as error:
        raise ParameterError(name, value, "a boolean", "Set it to true or false.") from error


@functools.cache
def _is_ini_comment(comment: str, inventory_sources: tuple[str, ...]) -> bool:
    """Test whether `comment` ends an INI assignment. In YAML, `-e` or a quoted value, " #" is intentional."""
    assignment = re.compile(rf"^\s*\w+\s*=.*{re.escape(comment)}\s*$", re.MULTILINE)
    sources = [Path(source) for source in inventory_sources if os.path.exists(source)]  # one may be a host list
    files = (path for source in sources for path in (source, *source.rglob("*")) if path.is_file())
    return any(assignment.search(path.read_text("utf-8", "replace")) for path in files)


def _parse_host_directory(name: str, text: str) -> str:
    """Replace a leading $HOME with `~`, the only expansion that all executables which get the path agree on."""
    path = re.sub(r"^\$(HOME|\{HOME\})(?=/|$)", "~", text)
    if match := re.search(r"\$\{?\w+\}?", path):
        next_step = "Use ~ or an Ansible variable, such as {{ ansible_user }}."
        raise InputError(f"Invalid {name}={text!r}", f"no shell expands {match[0]} in it", next_step)
    return path


def _parse_flow_collection(name: str, text: str) -> Any:
    """Parse `text` as YAML. Outside quotes a no-break space, which pasted text often has, counts as a space."""
    try:
        return yaml.safe_load(_QUOTED_STRING_OR_UNICODE_SPACE.sub(lambda match: match[1] or " ", text))
    except yaml.YAMLError as error:  # its message quotes `text`, which may hold a token
        raise InputError(
            f"Invalid {name}",
            "it starts like a list or a mapping, but is not valid YAML",
            f"""Ansible ends `-e key=value` at a space. Write it like -e '{{"{name}": ...}}'.""",
        ) from error
