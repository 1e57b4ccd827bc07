"""Dotted versions of drivers, toolkits and frameworks. They are text: 418.87.01 is no float, and 2.10 is not 2.1."""

import functools
import re


@functools.cache
def parse_version(version: str) -> tuple[int, ...]:
    """Return the numbers in `version`, as a sort key."""
    return tuple(int(number) for number in re.findall(r"\d+", version))


def is_in_series(version: str, series: str) -> bool:
    """Return whether `version` starts with `series`: 9.2.148 is in 9.2 and 9, but 9.20 is not in 9.2."""
    return parse_version(version)[: len(parse_version(series))] == parse_version(series)


def truncate_version(version: str, length: int) -> str:
    return ".".join(version.split(".")[:length])
