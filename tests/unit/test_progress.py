"""Merging the hosts' progress reports, with a simulated clock."""

import os
import time

import pytest
from ansible import constants
from ansible_collections.gpufleet.stack.plugins.module_utils._common.secrets import Secret
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible import terminal
from ansible_collections.gpufleet.stack.plugins.plugin_utils._builds.remote_job import parse_fraction
from ansible_collections.gpufleet.stack.plugins.plugin_utils._executor import progress
from ansible_collections.gpufleet.stack.plugins.plugin_utils._executor.progress_display import (
    Download,
    HostReport,
    ProgressDisplay,
    Stage,
    TaskInfo,
)

TASK = TaskInfo("id", "Install", batch_size=4)


@pytest.fixture
def lines(monkeypatch):
    """Connect the worker's functions to a new display, and return what it prints."""
    printed = []
    monkeypatch.setattr(terminal, "send_message", ProgressDisplay().handle_message)
    monkeypatch.setattr(terminal, "is_interactive", lambda: False)
    monkeypatch.setattr(terminal, "print_line", printed.append)
    monkeypatch.setattr(terminal, "draw_status_line", printed.append)
    return printed


def report(age, host, stage=None, downloads=None, is_visible=True, is_finished=False):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: age)
        terminal.send_message(HostReport(TASK, host, 0, stage, downloads or {}, is_visible, is_finished))


def test_hosts_are_merged(lines):
    progress.report_file_sizes({"https://me:pw@mirror/forge/noarch/b.conda": 6_000_000})
    report(1, "a", is_visible=False, is_finished=True)
    report(2, "b", Stage("applying"), {"noarch/a.conda": Download(2_000_000, 4_000_000)})
    report(3, "c", Stage("applying"), {"noarch/a.conda": Download(), "noarch/b.conda": Download()})
    report(65, "d", Stage("solving"))
    assert lines == [
        "[progress] Install: 1:05 | 1/4 hosts done | downloaded 2.0 of 10.0 MB | 2 hosts: applying | d: solving"
    ]


def test_unknown_sizes_count_files(lines):
    report(10, "a", downloads={"a": Download(3_000_000, is_complete=True), "b": Download()})
    assert lines[0].endswith("downloaded 3.0 MB, 1 of 2 files")


def test_only_pending_hosts_count(lines):
    for host in "ab":
        progress.report_pending_titles(host, ["Install"])
    report(10, "a", is_finished=True)
    assert lines[0].endswith("1/2 hosts done")


def test_line_interval_grows(lines):
    for age in range(3600):
        report(age, "a")
    assert [line.split()[2] for line in lines[:3]] == ["0:10", "0:21", "0:34"]
    assert 30 < len(lines) < 60


def test_bar_shows_build_fraction(lines, monkeypatch):
    monkeypatch.setattr(terminal, "is_interactive", lambda: True)
    for age in (1, 2):
        report(age, "a", Stage("torch: [1/4] cc", 0.25))
    assert lines == ["[####------------] 0:02 | 0/4 hosts done | a: torch: [1/4] cc"]


def test_unchanged_hosts_print_nothing(lines):
    report(100, "a", is_visible=False, is_finished=True)
    assert not lines


def test_text_is_masked(lines):
    Secret("progress-token")
    with progress.track_task(TASK, "a"):
        progress.report_event("progress-token\x1b[2J\nhttps://me:pw@example.org/a")
    assert lines == ["[progress] Install: a: ******** [2J https://example.org/a"]


@pytest.mark.parametrize(
    ("line", "expected"), [("[1,000 / 4,000] cc", 0.25), ("[ 50%] cc", 0.5), ("[0/0] x", 0), ("copying [1/2]", None)]
)
def test_build_fraction(line, expected):
    assert parse_fraction(line) == expected


@pytest.mark.parametrize(("callback", "is_silent"), [("ansible.posix.json", True), ("default", False)])
def test_merged_json_output_stays_clean(lines, monkeypatch, capfd, callback, is_silent):
    monkeypatch.setattr(constants, "DEFAULT_STDOUT_CALLBACK", callback)
    os.dup2(1, 2)  # capfd restores it
    report(10, "a")
    assert bool(lines) != is_silent
