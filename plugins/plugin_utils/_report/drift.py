"""One difference between a host and its plan."""

from ...module_utils._common.versions import parse_version
from .records import Drift


def build_drift(subject: str, actual: str | None, planned: str | None, env: str | None, kind: str = "") -> Drift:
    return Drift(subject=subject, found=actual, planned=planned, env=env, kind=kind or classify_drift(actual, planned))


def classify_drift(actual: str | None, planned: str | None) -> str:
    """Return how the version `actual` differs from `planned`, which it is known not to match."""
    if actual is None or planned is None:
        return "missing" if actual is None else "extra"
    if not planned[:1].isdigit():  # a range, or a keyword
        return "different"
    return "older" if is_older(actual, planned) else "newer" if is_older(planned, actual) else "different"


def is_older(version: str, other: str) -> bool:
    """Compare the components that both have, so that neither of 9.2 and 9.2.148 is older than the other."""
    left, right = parse_version(version), parse_version(other)
    return left[: len(right)] < right[: len(left)]
