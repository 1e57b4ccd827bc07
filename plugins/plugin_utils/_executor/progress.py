"""Report a task's progress from its worker process. `progress_display` merges the reports of all hosts.

The functions work from any thread, and do nothing outside `track_task`.
"""

import contextlib
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from urllib.parse import unquote, urlsplit

from ...module_utils._common.secrets import redact
from .._ansible import terminal
from .progress_display import Download, Event, FileSizes, HostReport, PendingTitles, ProgressDisplay, Stage, TaskInfo

REPORT_INTERVAL_SECONDS = 0.5
SLOW_TASK_SECONDS = 3  # after which a task that may change its host is reported even if it names no stage

terminal.register_handler(ProgressDisplay().handle_message)


class _Reporter:
    def __init__(self, task: TaskInfo, host: str) -> None:
        self.task, self.host = task, host
        self.stages: list[Stage] = []
        self.downloads: dict[str, Download] = {}  # those that changed since the last report
        self.is_active = self.is_read_only = False
        self.start_time = time.monotonic()
        self.finished = threading.Event()

    def send_reports(self) -> None:
        while not self.finished.wait(REPORT_INTERVAL_SECONDS):
            is_slow = not self.is_read_only and time.monotonic() - self.start_time >= SLOW_TASK_SECONDS
            if self.is_active or is_slow:
                self.send_report(is_finished=False)

    def send_report(self, is_finished: bool) -> None:
        stage = next((replace(stage, text=_sanitize(stage.text)) for stage in self.stages[-1:]), None)
        downloads = dict(self.downloads.popitem() for _index in range(len(self.downloads)))
        is_visible = self.is_active or not is_finished
        terminal.send_message(
            HostReport(self.task, self.host, self.start_time, stage, downloads, is_visible, is_finished)
        )


_reporters: list[_Reporter] = []  # that of the running task, if any


@contextlib.contextmanager
def track_task(task: TaskInfo, host: str) -> Iterator[None]:
    """Report the progress of `task` on `host`."""
    reporter = _Reporter(replace(task, title=_sanitize(task.title)), host)
    thread = threading.Thread(target=reporter.send_reports)
    _reporters.append(reporter)
    thread.start()
    try:
        yield
    finally:
        reporter.finished.set()
        thread.join()
        _reporters.remove(reporter)
        reporter.send_report(is_finished=True)


def mark_read_only() -> None:
    """Show the running task only if it has a stage or a download, so that an unchanged run prints nothing."""
    for reporter in _reporters:
        reporter.is_read_only = True


@contextlib.contextmanager
def report_stage(text: str) -> Iterator[Stage]:
    """Show `text`, such as "solving", during the block. The block may update the yielded stage."""
    stage, stages = Stage(text), []
    for reporter in _reporters:
        reporter.is_active, stages = True, reporter.stages
    stages.append(stage)
    try:
        yield stage
    finally:
        stages.remove(stage)


@contextlib.contextmanager
def track_downloads(urls: Iterable[str]) -> Iterator[None]:
    """Count all `urls` as downloads from now on, and as complete after the block."""
    urls = list(urls)
    for url in urls:
        report_download(url, Download())
    try:
        yield
    finally:
        for url in urls:
            report_download(url, Download(is_complete=True))


def report_download(url: str, download: Download) -> None:
    key = _get_file_key(url)
    for reporter in _reporters:
        reporter.is_active, reporter.downloads[key] = True, download.merge(reporter.downloads.get(key, download))


def report_file_sizes(sizes: Mapping[str, int]) -> None:
    """Pass on the `sizes`, by URL, that an index lists. A lock has none, and they give the downloads their total."""
    terminal.send_message(FileSizes({_get_file_key(url): size for url, size in sizes.items()}))


def report_event(text: str) -> None:
    """Print `text` at once, as a line that stays."""
    for reporter in _reporters:
        terminal.send_message(Event(f"{reporter.task.title}: {reporter.host}: {_sanitize(text)}"))


def report_pending_titles(host: str, titles: Collection[str]) -> None:
    """Name the tasks that will run on `host`, which gives each task its number of hosts."""
    if titles:
        terminal.send_message(PendingTitles(host, [_sanitize(title) for title in titles]))


def _get_file_key(url: str) -> str:
    """Return the end of the URL's path, which is the same with any mirror and credentials."""
    return "/".join(unquote(urlsplit(url).path).split("/")[-2:])


def _sanitize(text: str) -> str:
    """Return `text` as one line, without secrets or control characters."""
    return "".join(character if character.isprintable() else " " for character in redact(text))
