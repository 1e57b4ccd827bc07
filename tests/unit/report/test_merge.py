"""Merging the reports of several slices."""

import json

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._catalog.catalog import Catalog
from ansible_collections.gpufleet.stack.plugins.plugin_utils._report.fleet import build_report
from ansible_collections.gpufleet.stack.plugins.plugin_utils._report.host import build_entry
from ansible_collections.gpufleet.stack.plugins.plugin_utils._report.merge import find_reports, merge_reports
from lab.facts import create_facts
from lab.projects import write_files


def create_entries(**kernels):
    return {name: build_entry(create_facts(kernel=kernel), None, None, Catalog()) for name, kernel in kernels.items()}


def write_report(directory, entries, package_lists=(), generated="2027-01-02T06:00:00Z"):
    report = build_report(entries, package_lists) | {"generated": generated}
    return write_files(directory, {"report.json": json.dumps(report)}) / "report.json"


def test_merge_equals_whole_report(tmp_path):
    """`c` is an outlier only in its slice, and `f` only in the fleet."""
    first = create_entries(a="6.1", b="6.1", c="6.8")
    second = create_entries(d="6.8", e="6.8", g="6.8", h="6.8", i="6.8")
    third = create_entries(f="5.4")
    paths = [write_report(tmp_path / str(index), part) for index, part in enumerate((first, second, third))]
    entries = first | second | third
    merged, expected = merge_reports(paths, list(entries))[0], build_report(entries)
    assert merged | {"generated": None} == json.loads(json.dumps(expected)) | {"generated": None}
    assert [host["name"] for host in merged["hosts"] if "outlier" in host["findings"]] == ["f"]


def test_newest_report_wins(tmp_path):
    retry = write_report(tmp_path / "a", create_entries(a="6.8"), generated="2027-01-03T06:00:00Z")
    first = write_report(tmp_path / "b", create_entries(a="6.1", b="6.1", retired="6.1"))
    merged = merge_reports([retry, first], ["a", "b", "missing"])[0]
    assert {host["name"]: host["kernel"] for host in merged["hosts"]} == {"a": "6.8", "b": "6.1", "missing": None}
    assert (merged["hosts"][2]["status"], merged["generated"]) == ("unread", "2027-01-02T06:00:00Z")


@pytest.mark.parametrize(
    ("sbom", "is_copied"), [("sbom/e-1.cdx.json", True), ("sbom/gone.cdx.json", False), ("../e-1.cdx.json", False)]
)
def test_package_lists_are_joined(tmp_path, sbom, is_copied):
    package_list = {"id": "1", "prefix": "/e", "hosts": [], "sbom": sbom, "packages": []}
    write_files(tmp_path, {"b/sbom/e-1.cdx.json": "content", "e-1.cdx.json": "outside"})
    entry = create_entries(a="6.1")["a"] | {"package_lists": ["1"]}
    paths = [write_report(tmp_path / name, {name: entry}, [package_list | {"hosts": [name]}]) for name in "ab"]
    merged, loaders = merge_reports(paths, ["a", "b"])
    assert merged["package_lists"] == [package_list | {"hosts": ["a", "b"], "sbom": sbom if is_copied else None}]
    assert {name: load() for name, load in loaders.items()} == ({sbom: "content"} if is_copied else {})


def test_patterns_skip_output_and_failed_jobs(tmp_path):
    paths = [write_report(tmp_path / name, {}) for name in ("a [1]", "b", "output")]
    (tmp_path / "failed").mkdir()
    assert find_reports([f"{tmp_path}/*", str(paths[1])], tmp_path / "output") == paths[:2]
    assert find_reports([f"{tmp_path}/a [1]"], tmp_path / "output") == paths[:1]
    with pytest.raises(StackError, match=r"no report\.json matches"):
        find_reports([f"{tmp_path}/output", f"{tmp_path}/failed"], tmp_path / "output")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('{"format": 1, "hosts": [', "it is corrupt"),
        ('{"format": 2}', "it has format 2"),
        ('{"format": 1, "environments": {}}', "not a report"),
        ('{"format": 1, "generated": "2027", "hosts": [{"name": "a", "envs": 1}]}', "not a report"),
    ],
)
def test_invalid_report_is_named(tmp_path, text, reason):
    path = write_files(tmp_path, {"other.json": text}) / "other.json"
    with pytest.raises(StackError, match=f"other.json.*{reason}"):
        merge_reports([path], ["a"])
