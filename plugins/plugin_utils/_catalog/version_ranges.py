"""The catalog's notation for version ranges: "9.0..10.2", "450..", "..12", "2.7, 3.6", or "" for the empty range."""

import functools
import math
from collections.abc import Mapping
from typing import Any

from ...module_utils._common.versions import parse_version


@functools.cache
def contains_version(version_range: str, version: str) -> bool:
    """Test `version` against inclusive bounds with all their patch releases. A series stands for its newest release."""
    intervals = _parse_range(version_range)
    if not parse_version(version):
        return (version, version) in intervals
    newest = (*parse_version(version), math.inf)
    return any(parse_version(low) <= newest <= (*parse_version(high), math.inf) for low, high in intervals)


def get_version_rules(rows: Mapping[str, Mapping[str, Any]], version: str) -> dict[str, Any]:
    """Merge, in ascending order, the `rows` whose key is a version up to `version`."""
    keys = sorted((key for key in rows if parse_version(key) <= parse_version(version)), key=parse_version)
    return {name: value for key in keys for name, value in rows[key].items()}


def remove_upper_bound(version_range: str) -> str:
    return version_range and ", ".join([*version_range.split(",")[:-1], f"{_parse_range(version_range)[-1][0]}.."])


def describe_range(version_range: str) -> str:
    def describe_interval(low: str, high: str) -> str:
        if low and high:
            return low if low == high else f"{low} to {high}" + (".x" if low.count(".") > high.count(".") else "")
        return f"{low} or newer" if low else f"{high} or older"

    return " or ".join(describe_interval(low, high) for low, high in _parse_range(version_range))


def _parse_range(version_range: str) -> list[tuple[str, str]]:
    intervals = (item.strip().split("..") for item in version_range.split(",") if item.strip())
    return [(bounds[0], bounds[-1]) for bounds in intervals]
