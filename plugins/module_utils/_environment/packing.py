"""The files that conda-pack is to take, with the new prefix in them.

Left to itself, conda-pack takes a package's files from the package cache, which loses every edit. Nor can it put a
longer path into a binary, move a link, or tell the prefix from a path that only begins like it.
"""

import mmap
import os
import re
import shutil
import stat
from collections.abc import Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Optional

from .._common.errors import StackError
from .._common.files import data_digest, write_document
from .._common.platform import get_platform
from .prefix import CLONE_METADATA, FORMAT, Prefix


class Packing:
    def __init__(self, prefix: Prefix, target: str, temp_directory: Path) -> None:
        self._prefix, self._target, self._temp_directory = prefix, target, temp_directory
        self._new = os.fsencode(target)
        # A generation embeds its own path, and what users installed into it may embed the public one.
        self._old = [
            path for path in dict.fromkeys(map(os.fsencode, (prefix.path, prefix.public_path))) if path != self._new
        ]
        self._old_pattern = b"(?:" + b"|".join(map(re.escape, self._old)) + b")"
        self._from_conda: set[str] = {name for entry in prefix.list_dists() for name in prefix.list_files(entry)}
        self._rewritten: set[str] = set()
        self.unrelocated: list[str] = []  # files that name the old prefix, in a format that we cannot safely edit

    def list_files(self, entries: Mapping[str, os.stat_result]) -> list[dict[str, Any]]:
        """Return the keywords of a `conda_pack.File` for each of `entries`."""
        files = {name: self._stage_file(name, status) for name, status in entries.items()}
        rewritten = {name[: -len(".py")] for name in self._rewritten if name.endswith(".py")}
        for name in [name for name in files if name.endswith(".pyc")]:
            if re.sub(r"__pycache__/|(\.[^/]*)?\.pyc$", "", name) in rewritten:
                del files[name]
        write_document(
            self._temp_directory / CLONE_METADATA, FORMAT, {"prefix": self._target, "platform": get_platform()}
        )
        return [
            *files.values(),
            {"source": str(self._temp_directory / CLONE_METADATA), "target": f"conda-meta/{CLONE_METADATA}"},
        ]

    def _stage_file(self, name: str, status: os.stat_result) -> dict[str, Any]:
        file = {"source": str(self._prefix.path / name), "target": name}
        if not self._old or name.endswith(".pyc") or fnmatch(name, "conda-meta/*.json"):
            return file
        if stat.S_ISLNK(status.st_mode):
            return dict(file, source=str(self._relocate_symlink(name)))
        mode = self._detect_mode(name) if stat.S_ISREG(status.st_mode) and status.st_size else None
        if mode is None:
            return file
        data = (self._prefix.path / name).read_bytes()
        staged = self._get_staged_path(name)
        staged.write_bytes(self._relocate_text(data) if mode == "text" else self._relocate_binary(name, data))
        shutil.copystat(file["source"], str(staged))
        self._rewritten.add(name)
        return dict(file, source=str(staged))

    def _detect_mode(self, name: str) -> Optional[str]:
        with (
            (self._prefix.path / name).open("rb") as stream,
            mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as data,
        ):
            if all(data.find(old) < 0 for old in self._old):
                return None
            if data.find(b"\0") < 0:
                return "text"
            if name in self._from_conda or data[:4] == b"\x7fELF":
                return "binary"
        self.unrelocated.append(name)
        return None

    def _relocate_text(self, text: bytes) -> bytes:
        """A neighbour, such as /opt/env-data beside /opt/env, keeps its name."""
        return re.sub(self._old_pattern + rb"(?![\w-]|\.\w)", lambda _match: self._new, text)

    def _relocate_binary(self, name: str, data: bytes) -> bytes:
        """Each string keeps its length. A longer path can use the zeros that conda left behind it, and no others."""

        def relocate(match: Any) -> bytes:
            text = self._relocate_text(match.group(1))
            room = len(match.group()) - 1 if name in self._from_conda else len(match.group(1))
            if len(text) > room:
                raise StackError(
                    f"Cannot move {self._prefix.public_path} to {self._target}",
                    f"the binary {name} has no room for a longer path",
                    f"Choose a prefix of at most {len(self._old[0])} characters.",
                )
            return text.ljust(len(match.group()), b"\0")

        return re.sub(b"(" + self._old_pattern + b"[^\0]*)\0+", relocate, data)

    def _relocate_symlink(self, name: str) -> Path:
        link = os.readlink(self._prefix.path / name)
        for old in map(os.fsdecode, self._old):
            if f"{link}/".startswith(f"{old}/"):
                link = self._target + link[len(old) :]
                break
        staged = self._get_staged_path(name)
        staged.symlink_to(link)
        return staged

    def _get_staged_path(self, name: str) -> Path:
        return self._temp_directory / data_digest(name)
