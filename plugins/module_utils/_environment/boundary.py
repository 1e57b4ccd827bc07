"""The paths that a change to an environment may write or delete: inside the prefix, and on no mount below it."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Callable

from .._common.errors import ConflictError
from .._common.ownership import list_mount_points
from .prefix import EXCLUDED_DIRECTORIES


class Boundary:
    """Validates names that come from records, archives and snapshots. A name is a path relative to the prefix."""

    def __init__(self, prefix: Path) -> None:
        self._prefix = prefix
        self._real_prefix = os.path.join(os.path.realpath(prefix), "")
        self._mount_points = [str(path.relative_to(prefix)) for path in list_mount_points(prefix)]

    def resolve_names(self, names: Iterable[str]) -> list[str]:
        """Return `names` with symlinked directories resolved. Raise if one is outside the boundary."""
        resolve_directory = functools.cache(self._resolve_directory)
        return [self._resolve_name(name, resolve_directory) for name in names]

    def filter_names(self, names: Iterable[str]) -> dict[str, str]:
        """Map each of `names` that is inside the boundary to its resolved name."""
        resolve_directory = functools.cache(self._resolve_directory)
        resolved = {}
        for name in names:
            try:
                resolved[name] = self._resolve_name(name, resolve_directory)
            except ConflictError:
                continue
        return resolved

    def _resolve_name(self, name: str, resolve_directory: Callable[[str], str]) -> str:
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if name.startswith("/") or ".." in parts or not parts or "\0" in name:
            raise self._build_error(name, "it leads out of the prefix", "Correct the record or archive that lists it.")
        real_path = resolve_directory("/".join(parts[:-1])) + parts[-1]
        if not real_path.startswith(self._real_prefix):
            reason = f"it leads out of the prefix through a symlink, to {real_path}"
            raise self._build_error(name, reason, "Replace that symlink with a directory, and run again.")
        resolved = real_path[len(self._real_prefix) :]
        if resolved.partition("/")[0] in EXCLUDED_DIRECTORIES:
            reason = f"the directory {resolved.partition('/')[0]} is reserved"
            raise self._build_error(name, reason, "Correct the record or archive that lists it.")
        for mount_point in self._mount_points:
            if f"{resolved}/".startswith(f"{mount_point}/"):
                reason = f"{self._prefix / mount_point} is a mount point"
                raise self._build_error(name, reason, "Unmount it, and run again.")
        return resolved

    def _resolve_directory(self, directory: str) -> str:
        return os.path.join(os.path.realpath(self._real_prefix + directory), "")

    def _build_error(self, name: str, reason: str, next_step: str) -> ConflictError:
        return ConflictError(f"Cannot write or delete {name!r} in {self._prefix}", reason, next_step)
