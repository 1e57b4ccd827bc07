"""The files in conda-meta that a change edits: pins, activation variables and the history."""

import json
from collections.abc import Mapping, Sequence
from typing import Optional

from .prefix import Prefix
from .records import format_revision
from .schema import UpdateParams


def format_settings(prefix: Prefix, pins: Sequence[str], variables: Mapping[str, Optional[str]]) -> dict[str, str]:
    """Return the new content of the files that must change for `prefix` to have `pins`. None removes a variable."""
    files, actual_pins = {}, prefix.read_pins()
    if list(pins) != actual_pins:
        dropped = set(actual_pins) - set(pins)
        lines = [line for line in prefix.read_meta_file("pinned").splitlines() if line.strip() not in dropped]
        lines += [pin for pin in pins if pin not in actual_pins]
        files["conda-meta/pinned"] = "".join(f"{line}\n" for line in lines)
    if variables:
        merged = {name: value for name, value in {**prefix.read_variables(), **variables}.items() if value is not None}
        files["conda-meta/state"] = json.dumps(dict(prefix.read_state(), env_vars=merged))
    return files


def format_history(prefix: Prefix, params: UpdateParams) -> str:
    """Return the history of `prefix`, with a revision for the change `params`."""
    history = prefix.read_meta_file("history")
    added = [package["record"] for package in params["conda"] if package["is_new"]]
    if not added and not params["unlink"]:
        return history
    removed_names = {record["name"] for record in params["unlink"]} - {record["name"] for record in added}
    dropped = sorted(removed_names.intersection(params["requested"]))
    return history + format_revision(params["unlink"], added, params["specs"], dropped)
