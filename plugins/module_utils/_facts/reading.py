"""Read the small files of /proc, /sys and /etc, any of which may be missing or unreadable."""

import re
from pathlib import Path
from typing import Optional

ROOT = Path("/")


def read_system_file(path: Path) -> str:
    """Return the stripped content of `path`, or "" if it cannot be read."""
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""


def search_group(pattern: str, content: str) -> Optional[str]:
    """Return group 1 of the first match of `pattern` in `content`, with re.MULTILINE."""
    match = re.search(pattern, content, re.MULTILINE)
    return match.group(1) if match else None
