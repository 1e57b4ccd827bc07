"""`Changes`, which records what a module changes, or would in check mode, and derives `changed` and the diff."""

import os
import stat
from pathlib import Path
from typing import Any, Optional

from .files import write_text


class Changes:
    def __init__(self, check_mode: bool) -> None:
        self.check_mode = check_mode
        self._transitions: list[tuple[str, Optional[str], Optional[str]]] = []
        self._file_diffs: list[dict[str, str]] = []
        self.backups: dict[str, str] = {}  # by the path of the file that was moved

    def __len__(self) -> int:
        return len(self._transitions) + len(self._file_diffs)

    def record(self, subject: str, before: Optional[str], after: Optional[str]) -> None:
        """Record that `subject` changes from the state `before` to `after`. None means absent."""
        if before != after:
            self._transitions.append((subject, before, after))

    def write(self, path: Path, text: str, mode: Optional[int] = None, secret: bool = False) -> bool:
        """Write `text` as `write_text` does, and return whether the content changes."""
        is_changed = self._record_content(path, text, secret)
        if is_changed and not self.check_mode:
            write_text(path, text, mode)
        return is_changed

    def edit(self, path: Path, text: str, secret: bool = False) -> bool:
        """Like `write`, for a user's file: its inode stays, and with it all links, permissions and attributes."""
        if not path.exists():
            return self.write(path.resolve(), text, secret=secret)
        is_changed = self._record_content(path, text, secret)
        if is_changed and not self.check_mode:
            _overwrite_in_place(path, text.encode("utf-8", "surrogateescape"))
        return is_changed

    def _record_content(self, path: Path, text: str, secret: bool) -> bool:
        """Record the diff of `path`, without the content if `secret` is set or the file is not world-readable."""
        before = read_exact_text(path) if path.exists() else None
        if before == text:
            return False
        if secret or (before is not None and not path.stat().st_mode & stat.S_IROTH):
            self.record(str(path), None if before is None else "old content", "new content")
        else:
            self._file_diffs.append(
                {"before_header": str(path), "before": before or "", "after_header": str(path), "after": text}
            )
        return True

    def result(self, **values: Any) -> dict[str, Any]:
        summary = {
            "before": "".join(
                f"{subject}: {state}\n" for subject, state, _after in self._transitions if state is not None
            ),
            "after": "".join(
                f"{subject}: {state}\n" for subject, _before, state in self._transitions if state is not None
            ),
        }
        if self.backups:
            values["backups"] = self.backups
        return dict(values, changed=len(self) > 0, diff=self._file_diffs + ([summary] if self._transitions else []))


def read_exact_text(path: Path) -> str:
    """Return text that encodes back to the same bytes, or "" if `path` does not exist."""
    return path.read_bytes().decode("utf-8", "surrogateescape") if path.exists() else ""


def _overwrite_in_place(path: Path, content: bytes) -> None:
    mode, is_read_only = stat.S_IMODE(path.stat().st_mode), not os.access(path, os.W_OK)
    if is_read_only:
        path.chmod(mode | stat.S_IWUSR)
    try:
        with path.open("r+b") as stream:
            os.posix_fallocate(stream.fileno(), 0, len(content))  # a full disk fails before any byte is overwritten
            stream.write(content)
            stream.truncate()
    finally:
        if is_read_only:
            path.chmod(mode)
