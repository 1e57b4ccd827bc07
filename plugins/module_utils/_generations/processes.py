"""Find this host's processes that use a directory."""

import contextlib
import os
import pwd
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_FIRST_REGULAR_UID, _NOBODY_UID = 1000, 65534


class Process(NamedTuple):
    pid: int
    paths: bytes  # its command line, and if they are readable its mapped files, environment and working directory
    uid: int
    is_opaque: bool  # only its command line is readable

    def describe(self) -> str:
        """Omit the arguments, which may be secret."""
        executable = re.split(rb"[\0 ]", self.paths, maxsplit=1)[0]
        return f"{self.pid} ({os.fsdecode(os.path.basename(executable))})"

    def uses(self, directory: Path) -> bool:
        spellings = b"|".join(re.escape(os.fsencode(path)) for path in (directory, os.path.realpath(directory)))
        return bool(re.search(b"(?:" + spellings + b")[/\0]", self.paths))

    def may_use(self, directory: Path) -> bool:
        """Return whether a use of any generation of the environment at `directory` would be invisible."""
        is_other_user = self.uid >= _FIRST_REGULAR_UID and self.uid not in (_NOBODY_UID, os.geteuid())
        return self.is_opaque and (self.uses(directory) or (is_other_user and _is_accessible(directory, self.uid)))


def list_processes() -> Iterator[Process]:
    """Omit this process and its ancestors: the environment may provide Ansible's interpreter."""
    excluded, pid = set(), os.getpid()
    with contextlib.suppress(OSError):
        while pid:
            excluded.add(pid)
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    for directory in Path("/proc").glob("[0-9]*"):
        if int(directory.name) not in excluded:
            with contextlib.suppress(OSError):  # it has exited
                yield _read_process(directory)


def _read_process(directory: Path) -> Process:
    parts, is_opaque = [(directory / "cmdline").read_bytes()], False
    try:
        parts += [(directory / "maps").read_bytes(), os.fsencode(os.readlink(directory / "cwd"))]
        parts += re.findall(rb"(?:^|\0)CONDA_PREFIX=[^\0]*", (directory / "environ").read_bytes())
    except PermissionError:
        is_opaque = True
    return Process(int(directory.name), b"\0".join([*parts, b""]), directory.stat().st_uid, is_opaque)


def _is_accessible(directory: Path, uid: int) -> bool:
    """Return False if a parent, such as a home directory, certainly excludes the user `uid`."""
    groups = None
    with contextlib.suppress(KeyError):
        user = pwd.getpwuid(uid)
        groups = os.getgrouplist(user.pw_name, user.pw_gid)

    def is_searchable(status: os.stat_result) -> bool:
        is_member = status.st_mode & stat.S_IXGRP and (groups is None or status.st_gid in groups)
        return bool(status.st_mode & stat.S_IXOTH or is_member or status.st_uid == uid)

    return all(is_searchable(parent.stat()) for parent in directory.resolve().parents)
