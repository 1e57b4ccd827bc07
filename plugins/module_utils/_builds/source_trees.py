"""Extract a source archive, symlinks included, and change the extracted files."""

import contextlib
import os
import stat
import tarfile
import zipfile
from pathlib import Path
from typing import Callable

from .._common.errors import InputError
from .._common.ownership import join_inside


def extract_tar(archive: Path, directory: Path) -> None:
    """Extract an archive that the controller packed. The default filter of Python 3.14 rejects absolute symlinks."""
    with tarfile.open(archive) as tar:
        tar.extraction_filter = getattr(tarfile, "tar_filter", None)  # Python 3.9 has filters from 3.9.17
        tar.extractall(directory)


def extract_zip(archive: Path, directory: Path) -> None:
    """Extract with the Unix modes and symlinks that `zipfile` drops."""
    try:
        with zipfile.ZipFile(archive) as zipped:
            for member in zipped.infolist():
                _extract_zip_member(zipped, member, directory, archive.name)
    except zipfile.BadZipFile as error:
        raise InputError(f"Cannot extract {archive.name}", str(error), "Set `src` to a valid zip file.") from error


def validate_inside(directory: Path, path: Path) -> None:
    """Reject a `path` through which a write would leave `directory`."""
    if not path.resolve().is_relative_to(directory.resolve()):
        raise InputError(
            f"Cannot write {path}",
            f"it resolves to {path.resolve()}, outside the source directory",
            "Remove the symlink from the source, or the path from `edits`.",
        )


def replace_temporarily(path: Path, transform: Callable[[bytes], bytes], cleanup: contextlib.ExitStack) -> None:
    """Pass the content of `path`, which may not exist, through `transform` until `cleanup` is closed."""
    content = transform(path.read_bytes() if path.exists() else b"")
    if os.path.lexists(path):
        cleanup.callback(path.rename(path.with_name(f"{path.name}.gpufleet-original")).rename, path)
    cleanup.callback(path.unlink, missing_ok=True)
    path.write_bytes(content)


def _extract_zip_member(zipped: zipfile.ZipFile, member: zipfile.ZipInfo, directory: Path, archive_name: str) -> None:
    path, mode = join_inside(directory, member.filename, archive_name), member.external_attr >> 16
    validate_inside(directory, path)
    if stat.S_ISLNK(mode):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(os.fsdecode(zipped.read(member)))
        return
    zipped.extract(member, directory)
    if mode:  # an archive from Windows has none
        path.chmod(mode & 0o755 | (0o700 if member.is_dir() else 0o600))
