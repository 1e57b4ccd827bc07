"""Structured results for ansible-runner and AWX, which read the statistics that `set_stats` would write."""

from typing import Any

from ...module_utils._common.protocol import Result

FORMAT = 1


def publish(**artifacts: Any) -> Result:
    """Return the keys of a task's result that publish `artifacts`. Mappings merge with those published earlier."""
    # AWX makes each artifact a variable of a workflow's later jobs, so ours must not be named like one that we read.
    data = {"gpufleet": {"format": FORMAT, **artifacts}}
    return {"ansible_stats": {"data": data, "per_host": False, "aggregate": True}}
