"""The directory of an export. Its marker file lists the managed files, and no other file is changed."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from ....module_utils._common.cache import is_private
from ....module_utils._common.errors import ConflictError, IntegrityError, join_names
from ....module_utils._common.files import CHUNK_SIZE, open_atomic, read_document, write_document
from .packages import CONDA_DIRECTORY, PIP_DIRECTORY

FORMAT = 1
MARKER = ".gpufleet-index.json"
_MANAGED_PATH = re.compile(rf"({CONDA_DIRECTORY}|{PIP_DIRECTORY})(/[^/.][^/]*){{1,2}}")


class ExportDirectory:
    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        marker = read_document(self._root / MARKER, FORMAT)
        if marker is None and root.exists() and (names := sorted(set(os.listdir(root)) - {"lost+found"})):
            reason = f"it is not an earlier export, and contains {join_names(names)}"
            raise ConflictError(f"Cannot export to {root}", reason, "Set dest to a new or empty directory.")
        # The SHA-256 of each package. It is None for an index file, and while a package is being replaced.
        self._digests: dict[str, str | None] = (marker or {}).get("files", {})

    def has_package(self, name: str, blob_path: Path) -> bool:
        path = self._root / name
        is_recorded = self._digests.get(name) == blob_path.name
        return is_recorded and _is_public_file(path) and path.stat().st_size == blob_path.stat().st_size

    def update(
        self, packages: Mapping[str, Path], indexes: Mapping[str, bytes], check_mode: bool
    ) -> tuple[list[str], list[str]]:
        """Make the blobs `packages` and the `indexes` the managed files. Return the written and the removed paths."""
        digests = {name: path.name for name, path in packages.items()} | dict.fromkeys(indexes)
        for name in digests.keys() | self._digests.keys():
            self._validate_path(name)
        written = [name for name, path in packages.items() if not self.has_package(name, path)]
        written += [name for name, content in indexes.items() if not self._has_index(name, content)]
        removed = sorted(self._digests.keys() - digests.keys())
        if not check_mode and (written or digests != self._digests):
            _create_directories(self._root)
            self._write_marker(self._digests | dict.fromkeys(written))  # the next run completes an interrupted one
            for name in written:  # an index never lists a file that is not there yet
                _create_directories((self._root / name).parent)
                if name in packages:
                    _link_or_copy(packages[name], self._root / name)
                else:
                    with open_atomic(self._root / name, 0o644) as stream:
                        stream.write(indexes[name])
            for path in (self._root / name for name in removed):
                path.unlink(missing_ok=True)
                if path.parent.exists() and not any(path.parent.iterdir()):
                    path.parent.rmdir()
            self._write_marker(digests)
        return written, removed

    def _has_index(self, name: str, content: bytes) -> bool:
        return _is_public_file(self._root / name) and (self._root / name).read_bytes() == content

    def _validate_path(self, name: str) -> None:
        path, summary = self._root / name, f"Cannot export to {self._root}"
        if not _MANAGED_PATH.fullmatch(name):
            raise IntegrityError(summary, f"{name!r} is no valid path in it", f"Restore {MARKER} or the lock.")
        if path.parent.resolve() != path.parent:
            raise ConflictError(summary, f"{path.parent} leads through a symlink", "Remove the symlink.")
        if name not in self._digests and os.path.lexists(path):
            raise ConflictError(summary, f"no export created {path}", "Move or delete that file.")

    def _write_marker(self, digests: Mapping[str, str | None]) -> None:
        write_document(self._root / MARKER, FORMAT, {"files": digests})


def _is_public_file(path: Path) -> bool:
    return path.is_file() and not is_private(path)


def _create_directories(path: Path) -> None:
    """Create `path` and its parents so that a web server can read them, whatever the umask."""
    if not path.exists():
        _create_directories(path.parent)
        path.mkdir()
        path.chmod(path.stat().st_mode | 0o055)


def _link_or_copy(source: Path, target: Path) -> None:
    """A symlink would require that readers can enter the store."""
    try:
        target.unlink(missing_ok=True)
        os.link(source, target)
    except OSError:  # another file system, or another user's blob
        with source.open("rb") as blob, open_atomic(target, 0o644) as stream:
            shutil.copyfileobj(blob, stream, CHUNK_SIZE)
