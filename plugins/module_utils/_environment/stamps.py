"""A stamp is a file's size, execute bit and mtime as one integer. Comparing stamps finds changes without reading."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from stat import S_IXUSR
from typing import Optional

# Stamps by directory and then by file name. Install manifests of format 1 have no stamps, only None.
Stamps = dict[str, dict[str, Optional[int]]]

# Users and activation scripts edit these, as `R CMD javareconf` does. An edit is not corruption.
_CONFIGURATION = re.compile(
    r"(?!bin/|.*\.(?:py|so)$)"
    r"(?:(?:.*/)?(?:etc|ssl|var|security)/.*|.*(?:\.(?:conf|cfg|ini|pem|crt|pth)|/matplotlibrc|/info/dir|/packages\.html))"
)


def compute_stamp(status: os.stat_result) -> int:
    """Use whole seconds, which is what archives and image layers preserve."""
    return status.st_size << 34 | (status.st_mode & S_IXUSR) << 27 | int(status.st_mtime)


def get_stamp_size(stamp: int) -> int:
    return stamp >> 34


def has_same_execute_bit(first: Optional[int], second: Optional[int]) -> bool:
    return first is None or second is None or not (first ^ second) & S_IXUSR << 27


def read_stamp(path: str) -> Optional[int]:
    try:
        return compute_stamp(os.lstat(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def group_stamps(stamps: Mapping[str, Optional[int]]) -> Stamps:
    """Group by directory the `stamps` of files that exist."""
    grouped: Stamps = {}
    for path, stamp in stamps.items():
        if stamp is not None:
            directory, _slash, name = path.rpartition("/")
            grouped.setdefault(directory, {})[name] = stamp
    return grouped


def flatten_stamps(stamps: Stamps) -> dict[str, Optional[int]]:
    return {
        f"{directory}/{name}" if directory else name: stamp
        for directory, files in stamps.items()
        for name, stamp in files.items()
    }


def list_changed_files(root: Path, stamps: Stamps) -> Iterator[str]:
    """Yield the files of `stamps` that are missing below `root`, or that have another stamp."""
    for directory, files in stamps.items():
        parent = f"{directory}/" if directory else ""
        try:
            descriptor = os.open(f"{root}/{directory}", os.O_PATH | os.O_DIRECTORY)
        except (FileNotFoundError, NotADirectoryError):
            yield from (parent + name for name in files)
            continue
        try:
            for name, stamp in files.items():
                try:
                    status = os.lstat(name, dir_fd=descriptor)
                except FileNotFoundError:
                    yield parent + name
                else:
                    if stamp != compute_stamp(status) and stamp is not None:
                        yield parent + name
        finally:
            os.close(descriptor)


def is_configuration(name: str) -> bool:
    return bool(_CONFIGURATION.fullmatch(name))


def is_edited_configuration(root: Path, name: str) -> bool:
    """Return whether the changed file `name` is a configuration file that still has content."""
    return is_configuration(name) and (root / name).is_file() and (root / name).stat().st_size > 0
