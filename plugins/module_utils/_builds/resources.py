"""How many jobs a host can run, and whether it can build at all."""

import shutil
from pathlib import Path
from typing import NamedTuple, Optional

from .._facts import system
from .._facts.reading import ROOT, read_system_file, search_group
from .records import Limits

MAX_JOBS = 64  # Bazel is known to hang with one job for each of a POWER9's 176 threads


class Resources(NamedTuple):
    cores: int
    memory_mb: int
    free_memory_mb: int
    free_disk_mb: int

    @classmethod
    def measure(cls, directory: Path, root: Path = ROOT) -> "Resources":
        memory = system.read_memory_mb(root)
        available = search_group(r"^MemAvailable:\s*(\d+)", read_system_file(root / "proc/meminfo"))
        existing = next(filter(Path.exists, (directory, *directory.parents)))
        return cls(
            cores=system.read_cpu_info(root)["count"],
            memory_mb=memory,
            free_memory_mb=min(memory, int(available) >> 10) if available else memory,
            free_disk_mb=shutil.disk_usage(existing).free >> 20,
        )

    def find_shortage(self, limits: Limits) -> Optional[str]:
        if self.memory_mb < limits["min_memory_mb"]:
            return f"min_memory_mb={limits['min_memory_mb']}, but the host or its cgroup has {self.memory_mb} MB"
        if self.free_disk_mb < limits["min_disk_mb"]:
            return f"min_disk_mb={limits['min_disk_mb']}, but only {self.free_disk_mb} MB are free"
        return None

    def get_job_count(self, memory_per_job_mb: int) -> int:
        return max(1, min(self.cores, MAX_JOBS, (self.free_memory_mb - self.heap_mb) // memory_per_job_mb))

    @property
    def heap_mb(self) -> int:
        """The memory for the build tool itself, such as Bazel's JVM. By default an old JVM ignores cgroup limits."""
        return min(4096, self.memory_mb // 3)


def count_oom_kills(root: Path = ROOT) -> int:
    """Return how many processes of this cgroup the OOM killer has killed. Linux before 4.13 does not count them."""
    groups, names = system.list_cgroup_directories(root, "memory"), ("memory.events", "memory.oom_control")
    reports = (read_system_file(group / name) for group in groups for name in names)
    return int(search_group(r"^oom_kill (\d+)", next(filter(None, reports), "")) or 0)
