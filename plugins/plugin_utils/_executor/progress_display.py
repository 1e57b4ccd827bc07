"""Merge the workers' progress reports in Ansible's main process, and show them as a bar or as periodic lines."""

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from .._ansible import terminal
from .sizes import format_size

BAR_DELAY_SECONDS = 2
BAR_INTERVAL_SECONDS = 0.2
BAR_WIDTH = 16
LINE_DELAY_SECONDS = 10  # also the first interval, which grows with the task's duration
MAX_LINE_INTERVAL_SECONDS = 120


@dataclass(frozen=True)
class TaskInfo:
    id: str  # equal for all hosts of one task in one batch
    title: str
    batch_size: int


@dataclass(eq=False)
class Stage:
    text: str
    fraction: float | None = None  # from 0 to 1, if it is known


class Download(NamedTuple):
    received: int = 0  # bytes
    size: int = 0  # 0 if it is unknown
    is_complete: bool = False

    def merge(self, other: "Download") -> "Download":
        received, size = max(self.received, other.received), max(self.size, other.size)
        if self.is_complete or other.is_complete:
            return Download(max(received, size), max(received, size), is_complete=True)
        return Download(received, size)


class HostReport(NamedTuple):
    task: TaskInfo
    host: str
    start_time: float  # time.monotonic(), which all processes share
    stage: Stage | None
    downloads: dict[str, Download]
    is_visible: bool  # False for a host that was quick and did no work
    is_finished: bool


class PendingTitles(NamedTuple):
    host: str
    titles: list[str]


class FileSizes(NamedTuple):
    sizes: dict[str, int]


class Event(NamedTuple):
    text: str


@dataclass
class TaskProgress:
    """One task on all hosts of a batch."""

    title: str
    host_count: int
    start_time: float
    last_output_time: float
    running: dict[str, Stage | None] = field(default_factory=dict)
    finished: set[str] = field(default_factory=set)
    downloads: dict[str, Download] = field(default_factory=dict)  # hosts share downloads, so each file counts once

    def add_report(self, report: HostReport, sizes: Mapping[str, int]) -> None:
        for key, download in report.downloads.items():
            self.downloads[key] = download.merge(self.downloads.get(key, Download(size=sizes.get(key, 0))))
        if report.is_finished:
            self.running.pop(report.host, None)
            self.finished.add(report.host)
        else:
            self.running[report.host] = report.stage
            self.finished.discard(report.host)  # it has started the next item of a loop
        self.host_count = max(self.host_count, len(self.running) + len(self.finished))

    def describe_downloads(self) -> tuple[str, float]:
        """Return the text and the fraction of the downloads."""
        downloads = self.downloads.values()
        complete_count = sum(download.is_complete for download in downloads)
        received = sum(download.received for download in downloads)
        if complete_count == len(downloads):
            return f"downloaded {format_size(received)}" if received else "", 1
        if all(download.size or download.is_complete for download in downloads):
            total = sum(download.size for download in downloads)
            return f"downloaded {format_size(received, total)}", received / total
        text = f"downloaded {format_size(received)}, {complete_count} of {len(downloads)} files"
        return text, complete_count / len(downloads)

    def get_fraction(self) -> float:
        """Return the progress of the downloads while there are any, then that of a stage, or else of the hosts."""
        if (download_fraction := self.describe_downloads()[1]) < 1:
            return download_fraction
        fractions = [stage.fraction for stage in self.running.values() if stage and stage.fraction is not None]
        return min(fractions, default=len(self.finished) / self.host_count)

    def describe(self, now: float) -> str:
        minutes, seconds = divmod(int(now - self.start_time), 60)
        parts = [f"{minutes}:{seconds:02}", f"{len(self.finished)}/{self.host_count} hosts done"]
        parts.append(self.describe_downloads()[0])
        hosts_by_stage = defaultdict(list)
        for host, stage in sorted(self.running.items()):
            if stage:
                hosts_by_stage[stage.text].append(host)
        for text, hosts in hosts_by_stage.items():
            parts.append(f"{hosts[0] if len(hosts) == 1 else f'{len(hosts)} hosts'}: {text}")
        return " | ".join(filter(None, parts))


class ProgressDisplay:
    def __init__(self) -> None:
        self._tasks: dict[str, TaskProgress] = {}
        self._pending_hosts: dict[str, set[str]] = defaultdict(set)  # by the task's title
        self._file_sizes: dict[str, int] = {}

    def handle_message(self, message: HostReport | PendingTitles | FileSizes | Event) -> None:
        if isinstance(message, PendingTitles):
            for title in message.titles:
                self._pending_hosts[title].add(message.host)
        elif isinstance(message, FileSizes):
            self._file_sizes |= message.sizes
        elif terminal.is_silent():
            return
        elif isinstance(message, Event):
            terminal.print_line(f"[progress] {message.text}")
        else:
            task = self._get_task(message)
            task.add_report(message, self._file_sizes)
            if message.is_visible:
                (self._draw_bar if terminal.is_interactive() else self._print_line)(task, time.monotonic())

    def _get_task(self, report: HostReport) -> TaskProgress:
        info = report.task
        if info.id not in self._tasks:
            host_count = min(len(self._pending_hosts.pop(info.title, ())), info.batch_size) or info.batch_size
            self._tasks[info.id] = TaskProgress(info.title, host_count, report.start_time, report.start_time)
        return self._tasks[info.id]

    def _draw_bar(self, task: TaskProgress, now: float) -> None:
        # Under the strategy `free` several tasks run at once, and the oldest has the line.
        task = next((other for other in self._tasks.values() if other.running), task)
        if now - task.start_time >= BAR_DELAY_SECONDS and now - task.last_output_time >= BAR_INTERVAL_SECONDS:
            task.last_output_time = now
            filled = "#" * int(task.get_fraction() * BAR_WIDTH)
            terminal.draw_status_line(f"[{filled:-<{BAR_WIDTH}}] {task.describe(now)}")

    def _print_line(self, task: TaskProgress, now: float) -> None:
        interval = LINE_DELAY_SECONDS + (task.last_output_time - task.start_time) / 10
        if now - task.last_output_time >= min(interval, MAX_LINE_INTERVAL_SECONDS):
            task.last_output_time = now
            terminal.print_line(f"[progress] {task.title}: {task.describe(now)}")
