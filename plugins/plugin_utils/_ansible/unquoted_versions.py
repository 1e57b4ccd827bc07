"""Reject versions and git refs that YAML parsed as numbers, where the number has more than one spelling.

Options are recognized by name, so a new `version`, `ref` or `cuda` option is checked without a declaration.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from ...module_utils._common.errors import InputError
from .._catalog.catalog import Catalog

# Free-form mappings that the user writes. The others hold facts, plans and results.
_USER_MAPPINGS = ("env", "variables", "config_settings")


def check_task_versions(
    module: str, argument_spec: Mapping[str, Any], arguments: Mapping[str, Any], get_catalog: Callable[[], Catalog]
) -> None:
    """Check a task's `arguments`, before `argument_spec` converts them to strings."""
    for name, option in argument_spec.items():
        if option.get("type", "str") == "str" or "options" in option or name in _USER_MAPPINGS:
            check_versions([module, name], arguments.get(name), get_catalog)


def check_catalog_keys(extensions: Any) -> None:
    """Check the row names in `stack_catalogue`, before JSON converts them to strings: 2.10 would edit the row 2.1."""
    for name, rows in extensions.items() if isinstance(extensions, Mapping) else ():
        if isinstance(rows, Mapping):
            check_versions(["stack_catalogue", str(name)], list(rows), Catalog)


def check_versions(path: list[str], value: Any, get_catalog: Callable[[], Catalog]) -> None:
    """Raise InputError for an ambiguous number at any depth of `value`. `path` holds the names that lead to `value`."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            check_versions([*path, str(name)], item, get_catalog)
    elif isinstance(value, list):
        for item in value:
            check_versions(path, item, get_catalog)
    elif isinstance(value, int | float) and (spelling := _find_other_spelling(path, value, get_catalog)):
        raise InputError(
            f"Invalid {'.'.join(path)}={value}",
            f"YAML reads both {value} and {spelling} as this number",
            f"""Put it in quotes. On a host's line of an INI file it takes two pairs: "'{spelling}'".""",
        )


def _find_other_spelling(path: list[str], number: float, get_catalog: Callable[[], Catalog]) -> str | None:
    """Return another release that YAML parses as `number`, or None if there is none or `path` names no version."""
    parent_words, words = (re.findall(r"[a-z0-9]+", name.lower().removeprefix("stack_")) for name in ["", *path][-2:])
    is_ref = words[-1:] == ["ref"]
    if isinstance(number, int):
        return f"0{number:o}" if is_ref and number >= 8 else None  # a leading zero makes a commit ID octal
    if number.is_integer():
        return None
    spelling, schemes = f"{number}0", get_catalog().get_table("version_schemes")
    if is_ref:
        return spelling
    if not ("_".join(words) in schemes or words[-1:] in (["version"], ["release"])):
        return None
    scheme = next((schemes[word] for word in (*words, *parent_words) if word in schemes), {"pattern": ".*"})
    releases = get_catalog().get_table(scheme["table"]) if "table" in scheme else ()
    return spelling if spelling in releases or re.fullmatch(scheme.get("pattern", ""), spelling) else None
