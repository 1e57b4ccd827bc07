"""The blobs that locks refer to: by SHA-256 in a JSON lock, and by file name in an explicit lock."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from ...module_utils._common.errors import IntegrityError
from ...module_utils._environment.prefix import normalize_python_name
from .._conda import environment_file
from .store import RECENT_LOCK_COUNT, ArtifactStore

_MAX_LOCK_BYTES = 10_000_000
_PIP_FILE = re.compile(r"(.+)-(\d[^-]*)(?:\.tar\.gz|\.zip)|([^-]+)-([^-]+)-.+\.whl")


class LockedFiles:
    """`read_file` returns a file's content, decrypted if it is in a vault."""

    def __init__(
        self,
        store: ArtifactStore,
        lock_dirs: Iterable[Path],
        lock_files: Iterable[Path],
        read_file: Callable[[Path], bytes],
    ) -> None:
        self._keys: set[str] = set()
        # Not `glob`, which finds nothing in a directory that it cannot read, and so would protect nothing.
        for path in (
            *_list_recent_locks(store),
            *lock_files,
            *(path for directory in lock_dirs for path in directory.iterdir()),
        ):
            if path.suffix == ".json":
                self._keys.update(_find_digests(_read_json(path)))
            elif path.is_file() and path.stat().st_size <= _MAX_LOCK_BYTES:
                self._keys.update(_list_explicit_files(path, read_file(path)))

    def contains(self, sha256: str, name: str) -> bool:
        pip_file = _PIP_FILE.fullmatch(name)
        release = pip_file and _format_release(*filter(None, pip_file.groups()))
        return not self._keys.isdisjoint((sha256, name, release))


def _list_recent_locks(store: ArtifactStore) -> Iterator[Path]:
    """Yield each host's recent locks, and the newest of each name, which no host may have verified yet."""
    used_names, locks_by_environment = set[str]().union(*store.list_used_locks().values()), defaultdict(list)
    for path in sorted(store.root.glob("locks/*.json"), key=lambda path: -path.stat().st_mtime):
        if path.name in used_names:
            yield path
        head, _dash, target = path.name.rpartition("-linux-")
        locks_by_environment[head.rpartition("-")[0], target].append(path)
    for paths in locks_by_environment.values():
        yield from paths[:RECENT_LOCK_COUNT]


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise IntegrityError(
            f"Cannot tell which packages {path} needs",
            f"it is not valid JSON ({error})",
            "Restore the file, or move it out of the directory.",
        ) from error


def _find_digests(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and "sha256" in value:
        yield value["sha256"]
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _find_digests(item)


def _list_explicit_files(path: Path, content: bytes) -> Iterator[str]:
    if not re.search(rb"(?m)^\W*@EXPLICIT\s*$", content.replace(b"\0", b"")):  # in UTF-16 too
        return
    lock = environment_file.parse(path, content)
    for line in (*lock.explicit, *lock.pip):
        if pinned := re.fullmatch(r"([\w.-]+)==(\S+)", line):
            yield _format_release(*pinned.groups())
        else:
            yield unquote(Path(urlsplit(line.rpartition(" @ ")[2]).path).name)


def _format_release(name: str, version: str) -> str:
    return f"{normalize_python_name(name)}=={version}"
