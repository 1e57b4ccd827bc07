"""Resolve the rules in _catalog/builds/, which say how each version of a project is built."""

import functools
from collections.abc import Mapping
from typing import Any

from .._catalog import load_table
from .._catalog.version_ranges import contains_version


def resolve_rules(project: str, version: str, **traits: Any) -> dict[str, Any]:
    """Merge, in order, the rules of `project` that apply to `version` and `traits`.

    A rule's `when` may name a range of `versions`, and the value of any trait.
    """
    rules = (
        rule
        for rule in load_table(f"builds/{project}")["rules"]
        if _is_applicable(rule.get("when", {}), version, traits)
    )
    return dict(functools.reduce(merge_rules, ({**rule, "when": None} for rule in rules), {}))


def merge_rules(base: Any, override: Any) -> Any:
    """Merge mappings, dropping each key that is None, concatenate lists, and replace any other value."""
    if isinstance(override, dict):
        merged = {
            **(base or {}),
            **{name: merge_rules((base or {}).get(name), value) for name, value in override.items()},
        }
        return {name: value for name, value in merged.items() if value is not None}
    return [*(base or []), *override] if isinstance(override, list) else override


def _is_applicable(when: Mapping[str, Any], version: str, traits: Mapping[str, Any]) -> bool:
    return all(
        contains_version(value, version) if name == "versions" else traits.get(name) == value
        for name, value in when.items()
    )
