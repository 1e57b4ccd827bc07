"""The most memory that any new process of this machine holds, in containers too."""

import contextlib
import re
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def track_peak_memory() -> Iterator[Counter[str]]:
    """Bytes by executable. The kernel keeps each process's peak, so only a last tenth of a second can be missed."""
    peaks: Counter[str] = Counter()
    older, done = set(Path("/proc").glob("[0-9]*")), threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            for process in set(Path("/proc").glob("[0-9]*")) - older:
                with contextlib.suppress(OSError):
                    if match := re.search(r"Name:\s+(\S+).*VmHWM:\s+(\d+)", (process / "status").read_text(), re.S):
                        peaks[match[1]] = max(peaks[match[1]], int(match[2]) * 1024)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()
