"""The host functions of a drain: the running GPU jobs, and the marker of a host that must be resumed."""

import os
import time
from pathlib import Path
from typing import TypedDict

from .._common.protocol import ModuleCall
from .._facts.gpus import inspect_gpus
from .._facts.reading import read_system_file
from .._nvidia.jobs import list_gpu_jobs

POLL_SECONDS = 5
UVM_REFERENCE_COUNT = Path("/sys/module/nvidia_uvm/refcnt")
MARKER_DIRECTORY = "~/.local/state/gpufleet/drained"


class JobsReply(TypedDict):
    jobs: list[str]


class MarkerParams(TypedDict):
    host_name: str
    present: bool


class MarkerReply(TypedDict):
    changed: bool


def wait_until_idle(call: ModuleCall[int]) -> JobsReply:
    """Wait up to `call.params` seconds for the GPU jobs to end, and return those that still run."""
    deadline = time.monotonic() + (0 if call.check_mode else call.params)
    while True:
        jobs, remaining_seconds = _list_jobs(), deadline - time.monotonic()
        if not jobs or remaining_seconds <= 0:
            return {"jobs": jobs}
        time.sleep(min(POLL_SECONDS, remaining_seconds))


def set_marker(call: ModuleCall[MarkerParams]) -> MarkerReply:
    """Create or delete the marker, a directory that exists from a drain until the resume hook has passed."""
    marker = Path(f"{MARKER_DIRECTORY}/{call.params['host_name']}").expanduser()
    changed = marker.exists() != call.params["present"]
    if changed and not call.check_mode:
        if call.params["present"]:
            marker.mkdir(mode=0o700, parents=True, exist_ok=True)
        else:
            marker.rmdir()
    return {"changed": changed}


def _list_jobs() -> list[str]:
    """Without nvidia-smi only root sees other users' jobs, but each CUDA process adds to a world-readable count."""
    if jobs := list_gpu_jobs():
        return jobs
    has_hidden_jobs = os.geteuid() != 0 and read_system_file(UVM_REFERENCE_COUNT).strip() not in ("", "0")
    return ["a process of another user"] if has_hidden_jobs and inspect_gpus()["driver"]["state"] != "ok" else []
