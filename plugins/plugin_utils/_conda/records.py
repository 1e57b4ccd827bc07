"""Queries on conda package records. Locks and hosts hold them as JSON, and rattler evaluates specs against them."""

import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

from rattler import BuildString, Channel, MatchSpec, PackageRecord, RepoDataRecord, Version, VersionSpec
from rattler.exceptions import InvalidMatchSpecError

from ...module_utils._common.errors import InputError
from ...module_utils._common.secrets import strip_credentials
from ...module_utils._environment.prefix import RECORD_FIELDS, format_dist
from ...module_utils._environment.schema import CondaRecord
from .target import Target

ARCHIVE_SUFFIXES = (".conda", ".tar.bz2")


@functools.cache
def parse_spec(spec: str) -> MatchSpec:
    try:
        return MatchSpec(spec)
    except InvalidMatchSpecError as error:
        next_step = "Write it like numpy, numpy=2.1 or 'numpy>=2,<3'."
        raise InputError(f"Invalid conda spec '{spec}'", str(error), next_step) from error


@functools.cache
def get_spec_name(spec: str) -> str:
    return str(parse_spec(spec).name.normalized)


def to_rattler(record: CondaRecord) -> RepoDataRecord:
    package = PackageRecord(
        name=record["name"],
        version=record["version"],
        build=BuildString.new_unchecked(record["build"]),
        build_number=record.get("build_number", 0),
        subdir=record.get("subdir") or "noarch",
        depends=record.get("depends", []),
        constrains=record.get("constrains", []),
        extra_depends=record.get("extra_depends"),
        noarch="python" if is_pure_python(record) else None,
        md5=bytes.fromhex(record.get("md5", "")) or None,
        sha256=bytes.fromhex(record.get("sha256", "")) or None,
    )
    has_url = "://" in record.get("url", "") and record["url"].endswith(ARCHIVE_SUFFIXES)
    url = record["url"] if has_url else f"file:///unknown/noarch/{format_dist(record)}.conda"
    return RepoDataRecord(package, url.rpartition("/")[2], url, url.rsplit("/", 2)[0] + "/")


def from_rattler(record: RepoDataRecord) -> CondaRecord:
    return select_lock_fields(json.loads(record.to_json()))


def select_lock_fields(record: Mapping[str, Any]) -> CondaRecord:
    return cast(CondaRecord, {key: record[key] for key in RECORD_FIELDS if record.get(key) is not None})


def is_pure_python(record: CondaRecord) -> bool:
    return "python" in str(record.get("noarch"))


def is_same_package(first: CondaRecord, second: CondaRecord) -> bool:
    """Compare checksums too, since two channels can publish different files under one name."""
    algorithm = next((key for key in ("sha256", "md5") if first.get(key) and second.get(key)), None)
    is_repacked = first.get("fn") != second.get("fn")  # one build as .conda and as .tar.bz2
    return format_dist(first) == format_dist(second) and (
        not algorithm or is_repacked or first.get(algorithm) == second.get(algorithm)
    )


def matches_spec(spec: str, record: CondaRecord) -> bool:
    if "://" in spec and "::" not in spec:  # for a package's URL, MatchSpec.matches compares only the name
        return strip_credentials(spec) == record.get("url")
    parsed = parse_spec(spec)
    if parsed.channel and not _is_from_channel(parsed.channel, record.get("url", "")):
        return False
    return parsed.matches(to_rattler(record))


def matches_version(spec: str, version: str) -> bool:
    """Evaluate only the version constraint of `spec`."""
    constraint = parse_spec(spec).version
    return constraint is None or VersionSpec(constraint).matches(Version(version))


def list_unknown_extras(specs: Iterable[str], packages: Sequence[CondaRecord]) -> set[str]:
    """Return the names of the `packages` whose record lacks an extra that `specs` or another package requires."""
    extras = {record["name"]: record.get("extra_depends", {}) for record in packages}
    required = (
        spec for spec in (*specs, *(spec for item in packages for spec in item.get("depends", []))) if "extras" in spec
    )
    return {
        name
        for spec in required
        if (name := get_spec_name(spec)) in extras and not extras[name].keys() >= set(parse_spec(spec).extras or ())
    }


def _is_from_channel(channel: Channel, url: str) -> bool:
    """Match a named `channel` on any server, since another tool may have installed `url` through a mirror."""
    name = "pkgs/main" if channel.name == "defaults" else channel.name or ""
    channel_url = url.rsplit("/", 2)[0]
    is_named = channel.base_url == Channel(channel.name or "-").base_url
    return channel_url.endswith(f"/{name}") if is_named else f"{channel_url}/" == strip_credentials(channel.base_url)


def find_closure(
    specs: Iterable[str], candidates: Sequence[CondaRecord], pins: Iterable[str], target: Target
) -> list[CondaRecord] | None:
    """Return the `candidates` that `specs` require, transitively, or None if they do not satisfy `specs` and `pins`."""
    selected = {record["name"]: record for record in target.list_virtual_packages()}
    available = {record["name"]: record for record in candidates} | selected
    pending, visited = list(specs), set()
    while pending:
        spec = pending.pop()
        if spec in visited:
            continue
        visited.add(spec)
        record = available.get(get_spec_name(spec))
        if record is None or not matches_spec(spec, record):
            if parse_spec(spec).condition:  # the solver decides whether a conditional dependency applies
                continue
            return None
        for extra in parse_spec(spec).extras or ():
            pending += record.get("extra_depends", {}).get(extra, [])
        if record["name"] not in selected:
            selected[record["name"]] = record
            pending += record.get("depends", [])
            pending += ["pip"] if record["name"] == "python" and "pip" in available else []
    for constraint in {*pins, *(spec for record in selected.values() for spec in record.get("constrains", []))}:
        if (record := selected.get(get_spec_name(constraint))) and not matches_spec(constraint, record):
            return None
    return [record for name, record in sorted(selected.items()) if not name.startswith("__")]


def sort_for_linking(records: Sequence[CondaRecord]) -> list[CondaRecord]:
    """Put dependencies first, and Python before the noarch packages, whose paths depend on its version."""
    by_name = {record["name"]: record for record in records}
    names = [record.name.normalized for record in PackageRecord.sort_topologically(list(map(to_rattler, records)))]
    if "python" in names:
        deferred = [name for name in names[: names.index("python")] if is_pure_python(by_name[name])]
        names = [name for name in names if name not in deferred]
        names[names.index("python") + 1 : names.index("python") + 1] = deferred
    return [by_name[name] for name in names]


def find_python(records: Iterable[CondaRecord]) -> CondaRecord | None:
    return next((record for record in records if record["name"] == "python"), None)


def get_python_abi(records: Iterable[CondaRecord]) -> str:
    """Return a value such as `3.12` or `3.13t`, or "" if `records` has no Python."""
    python = find_python(records)
    return ".".join(python["version"].split(".")[:2]) + "t" * python["build"].endswith("t") if python else ""
