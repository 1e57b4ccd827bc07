"""The collection as it was first released, to measure against."""

import sys
from pathlib import Path
from typing import Any

from lab import ROOT, run_command

COMMIT = "9c498f5"


def extract_first_release(directory: Path) -> dict[str, Any]:
    """Create `directory` with the release and its libraries, and return the options of `measure` that select it."""
    directory.mkdir()
    run_command("sh", "-c", f'git archive {COMMIT} | tar -x -C "$0"', directory, cwd=ROOT)
    run_command(sys.executable, "-m", "pip", "install", "--target", directory / "libraries", "tomli", "zstandard")
    return {"cwd": directory, "env": {"PYTHONPATH": directory / "libraries"}}
