"""Merge the reports that several controllers wrote, each for a part of the inventory."""

import functools
import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ...module_utils._common.errors import InputError
from ...module_utils._common.files import read_document
from .fleet import FORMAT, build_report
from .host import build_error_entry
from .package_lists import assign_hosts
from .page import render_page
from .records import PackageList, Report
from .sbom_files import SBOM_PATH, SbomLoaders

_FILE_NAME = "report.json"
_NOT_COVERED = "None of the merged reports has this host. Run report.yml for its slice, and merge again."


def find_reports(patterns: Sequence[str], output_directory: Path) -> list[Path]:
    """Return the report.json files that `patterns` name, directly or by their directory."""
    paths = [path for pattern in patterns for path in _expand_pattern(pattern)]
    paths = [path for path in dict.fromkeys(paths) if path != (output_directory / _FILE_NAME).resolve()]
    if not paths:
        raise InputError(
            f"Cannot merge {', '.join(patterns)}",
            f"no {_FILE_NAME} matches, other than that of the output directory {output_directory}",
            f"Name the slices' report directories. A relative path starts at {Path.cwd()}.",
        )
    return paths


def merge_reports(paths: Sequence[Path], host_names: Sequence[str]) -> tuple[Report, SbomLoaders]:
    """Return the report of `host_names`, with each host as the newest of `paths` has it, and its outliers anew."""
    reports = sorted(((path, _read_report(path)) for path in paths), key=lambda item: item[1]["generated"])
    entries = dict.fromkeys(host_names, build_error_entry("unread", _NOT_COVERED))
    package_lists: dict[str, PackageList] = {}
    sbom_paths: dict[str, Path] = {}
    for path, report in reports:
        entries |= {host["name"]: host for host in report["hosts"] if host["name"] in entries}
        for item in report["package_lists"]:
            package_lists[item["id"]] = item
            if re.fullmatch(SBOM_PATH, name := item["sbom"] or "") and (path.parent / name).is_file():
                sbom_paths[name] = path.parent / name
    records = assign_hosts(package_lists.values(), entries)
    loaders: SbomLoaders = {}
    for record in records:
        if source := sbom_paths.get(record["sbom"] or ""):
            loaders[record["sbom"] or ""] = functools.partial(source.read_text, "utf-8")
        else:  # report.json was copied without its directory
            record["sbom"] = None
    merged = build_report(entries, records)
    merged["generated"] = reports[0][1]["generated"]  # so that it never displaces a slice's own in a later merge
    return merged, loaders


def _expand_pattern(pattern: str) -> Iterator[Path]:
    pattern = os.path.expanduser(pattern)
    for match in map(Path, [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern))):
        if (path := match / _FILE_NAME if match.is_dir() else match).is_file():
            yield path.resolve()


def _read_report(path: Path) -> Report:
    """Return the report at `path` with defaults for the keys that an earlier release did not write."""
    document: Any = read_document(path, FORMAT)
    defaults = build_error_entry("unread", "")
    try:
        entries = {str(host["name"]): defaults | host for host in document["hosts"]}
        report = build_report(entries, document.get("package_lists", ()))
        report["generated"] = document["generated"]
        render_page(report)  # it reads every key, so a malformed file is named here
    except Exception as error:
        reason = f"it is not a report of this collection ({type(error).__name__}: {error})"
        raise InputError(f"Cannot merge {path}", reason, "Name only the files that report.yml wrote.") from error
    return report
