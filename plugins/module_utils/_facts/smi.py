"""Query nvidia-smi, which mixes errors into its output, has several spellings of "unknown", and can hang."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Optional

from .._common.process import run
from .records import GpuJob

TIMEOUT_SECONDS = 45  # eight GPUs without persistence mode take about half of this to initialize

Row = dict[str, Optional[str]]

_GPU_FIELDS = ("pci.bus_id", "pci.device_id", "uuid", "driver_version", "memory.total", "compute_cap", "name")
_JOB_FIELDS = ("pid", "gpu_uuid", "process_name")
_PCI_ADDRESS = re.compile(r"[0-9a-f]{0,4}([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.\d)", re.IGNORECASE)

# The first two are nvidia-smi's exit codes, the others those of a shell.
EXIT_UNKNOWN_FIELD, EXIT_NO_DRIVER, EXIT_TIMEOUT, EXIT_NOT_FOUND = 2, 9, 124, 127
MISMATCH_MESSAGE = "Driver/library version mismatch"  # it has no documented exit code


class QueryResult(NamedTuple):
    exit_code: int
    rows: list[Row]
    messages: list[str]  # the lines that are not rows


def query_gpus() -> QueryResult:
    result = _run_query("gpu", _GPU_FIELDS)
    if result.exit_code == EXIT_UNKNOWN_FIELD:  # drivers before 510 do not report the compute capability
        return _run_query("gpu", [field for field in _GPU_FIELDS if field != "compute_cap"])
    return result


def query_jobs() -> list[GpuJob]:
    rows = _run_query("compute-apps", _JOB_FIELDS).rows
    return [{"pid": int(row["pid"] or 0), "uuid": row["gpu_uuid"], "name": row["process_name"]} for row in rows]


def find_pci_address(text: str) -> Optional[str]:
    """Return the PCI address in `text`, spelled as in sysfs."""
    match = _PCI_ADDRESS.search(text)
    return match.group(1).lower() if match else None


def _run_query(subject: str, fields: Sequence[str]) -> QueryResult:
    """A row starts with a number or a PCI address. Only its last field, a name, may contain a comma."""
    argv = ["nvidia-smi", f"--query-{subject}={','.join(fields)}", "--format=csv,noheader,nounits"]
    exit_code, stdout, stderr = run(argv, timeout=TIMEOUT_SECONDS)
    result = QueryResult(exit_code, [], [])
    for line in filter(None, map(str.strip, f"{stdout}\n{stderr}".splitlines())):
        cells = [cell.strip() for cell in re.sub(r"\[[^\]]*\]", "", line).split(",", len(fields) - 1)]
        if len(cells) == len(fields) and (cells[0].isdigit() or _PCI_ADDRESS.fullmatch(cells[0])):
            result.rows.append({name: None if cell in ("", "N/A") else cell for name, cell in zip(fields, cells)})
        else:
            result.messages.append(line)
    return result
