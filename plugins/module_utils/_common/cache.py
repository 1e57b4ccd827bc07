"""A host's cache of the blobs that it received from the store, each under its SHA-256."""

import contextlib
import errno
import functools
import grp
import os
import pwd
import re
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, TypedDict, cast

from .errors import FetchError, InputError, IntegrityError
from .files import CHUNK_SIZE, file_digest, lock_file, lock_temporarily

PARALLEL_DOWNLOAD_COUNT = 4
_RESTORE_ADVICE = "Restore the lock, bundle or record that contains it."


class ArtifactRef(TypedDict):
    """A blob: a file in the store or in a host's cache."""

    sha256: str
    name: str


class CachedArtifact(ArtifactRef):
    """A blob that a host created, at `path` in its cache. It is `private` if other users could not read it."""

    path: str
    private: bool


class TransferArchive(TypedDict):
    """A tar file at `path` on the host, in which each of `blobs` is named by its SHA-256."""

    path: str
    blobs: list[ArtifactRef]


class Transfer(TypedDict):
    """The locations from which a host reads the blobs that it is missing."""

    archives: list[TransferArchive]
    files: list[tuple[ArtifactRef, str]]  # with the path on the host
    urls: list[tuple[ArtifactRef, str]]


def format_blob_key(blob: ArtifactRef) -> str:
    """Return `blob` as `Cache.list_blobs` lists it."""
    return f"{blob['sha256']}/{blob['name']}"


def validate_sha256(sha256: Any) -> str:
    """Return `sha256`, which becomes a file name and may come from a lock, a bundle or a host."""
    if not isinstance(sha256, str) or not re.fullmatch("[0-9a-f]{64}", sha256):
        raise IntegrityError(f"Invalid sha256 {sha256!r}", "expected 64 lowercase hex digits", _RESTORE_ADVICE)
    return sha256


def validate_file_name(name: str) -> str:
    if name in ("", ".", "..") or "/" in name or "\0" in name:
        raise IntegrityError(f"Invalid file name {name!r}", "expected a name without a directory", _RESTORE_ADVICE)
    return name


def is_private(path: Path) -> bool:
    """Return whether the mode of `path` denies other users read access."""
    return not path.stat().st_mode & stat.S_IROTH


class Cache:
    """Only its user can read or write it, so a file cannot change between its verification and its use."""

    def __init__(self, root: str) -> None:
        self.configured_root = _expand_path(root)
        self._verified_paths: set[Path] = set()

    @functools.cached_property
    def root(self) -> Path:
        """Return `configured_root`, or a directory in the user's home if another user can modify that one."""
        if _is_exclusive(self.configured_root):
            return self.configured_root
        return _expand_path(f"~/.cache/gpufleet-{os.geteuid()}")

    def path(self, blob: ArtifactRef) -> Path:
        return self.root / "blobs" / validate_sha256(blob["sha256"]) / validate_file_name(blob["name"])

    def list_blobs(self) -> list[str]:
        """Return `sha256/name` for each cached blob, without verifying its content."""
        return [f"{path.parent.name}/{path.name}" for path in self.root.glob("blobs/*/[!.]*")]

    def has(self, blob: ArtifactRef) -> bool:
        """Return whether `blob` is cached with the right SHA-256. A corrupt file is evicted."""
        path = self.path(blob)
        if path not in self._verified_paths and os.path.exists(path):
            if file_digest(path) == blob["sha256"]:
                self._verified_paths.add(path)
            else:
                self.evict(blob)
        return path in self._verified_paths

    def add(self, path: Path) -> CachedArtifact:
        """Move the file at `path` into the cache, from where the controller can collect it."""
        blob, private = ArtifactRef(sha256=file_digest(path), name=path.name), is_private(path)
        with self.create_blob(blob) as partial:
            shutil.move(str(path), str(partial))
        return {**blob, "path": str(self.path(blob)), "private": private}

    def evict(self, blob: ArtifactRef) -> None:
        self._verified_paths.discard(self.path(blob))
        self.path(blob).unlink(missing_ok=True)

    @contextlib.contextmanager
    def create_temp_directory(self, name: str) -> Iterator[Path]:
        """Yield an empty, private directory, to one process per `name` at a time, and delete it afterwards."""
        from .ownership import remove_tree

        directory = self._create_directory("scratch") / name
        with lock_file(directory.with_suffix(".lock")):
            remove_tree(directory)  # a killed run may have left it
            directory.mkdir(0o700)
            try:
                yield directory
            finally:
                remove_tree(directory)

    def receive(self, transfer: Transfer) -> None:
        """Verify the blobs of `transfer` and add them to the cache."""
        import tarfile

        for archive in transfer["archives"]:
            with tarfile.open(archive["path"]) as tar:
                for blob in archive["blobs"]:
                    with self.create_blob(blob) as partial, partial.open("wb") as stream:
                        shutil.copyfileobj(cast(IO[bytes], tar.extractfile(blob["sha256"])), stream, CHUNK_SIZE)
            with contextlib.suppress(PermissionError):  # it is remote_user's, and Ansible deletes it after the task
                os.unlink(archive["path"])  # now, before the kernel has written it to disk
        for blob, path in transfer["files"]:
            with self.create_blob(blob) as partial:
                is_owner = os.stat(path).st_uid == os.geteuid()  # under become, remote_user owns it
                (shutil.move if is_owner else shutil.copyfile)(path, str(partial))
        if transfer["urls"]:
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(PARALLEL_DOWNLOAD_COUNT) as pool:
                list(pool.map(self._download, *zip(*transfer["urls"])))

    def _download(self, blob: ArtifactRef, url: str) -> None:
        from .download import DownloadError, download

        try:
            with self.create_blob(blob) as partial:
                download(url, partial)
        except DownloadError as error:
            next_step = "Check that stack_store_url serves the store's blobs directory to this host."
            raise FetchError(f"The host cannot get {blob['name']} from {url}", str(error), next_step) from error

    def _create_directory(self, name: str) -> Path:
        directory = self.root / name
        try:
            directory.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise _create_directory_error(self.root, f"uid {os.geteuid()} cannot create it ({error})") from error
        if not _is_exclusive(self.root):
            raise _create_directory_error(self.root, "another user can modify it")
        directory.chmod(0o700)  # an earlier release created it with 0755
        return directory

    @contextlib.contextmanager
    def create_blob(self, blob: ArtifactRef) -> Iterator[Path]:
        """Yield a temporary path to write, and add that file to the cache if its SHA-256 is that of `blob`."""
        path = self.path(blob)
        self._create_directory("blobs")
        partial = path.with_name(".partial")
        with lock_temporarily(path.with_name(".lock")):  # hosts may share a home directory
            try:
                yield partial
                if (actual := file_digest(partial)) != blob["sha256"]:
                    raise IntegrityError(
                        f"{blob['name']} is corrupt after its transfer",
                        f"its SHA-256 is {actual}, expected {blob['sha256']}",
                        "Run again. A corrupt copy in the store is fetched again.",
                        corrupt=True,
                    )
                self._verified_paths.discard(path)
                if not self.has(blob):  # otherwise another run added it, and may be executing it
                    partial.chmod(0o600)
                    partial.replace(path)
                    self._verified_paths.add(path)
            finally:
                partial.unlink(missing_ok=True)


def _expand_path(path: str) -> Path:
    expanded = os.path.expanduser(path)
    if expanded.startswith("~"):
        raise _create_directory_error(Path(path), "the user has no home directory")
    return Path(expanded).absolute()


def _create_directory_error(path: Path, reason: str) -> InputError:
    next_step = "Set stack_cache_dir to a directory that only the task's user (become_user, if any) can write."
    return InputError(f"Cannot use stack_cache_dir={path}", reason, next_step)


def _is_exclusive(root: Path) -> bool:
    """Return whether no other user can replace files in the cache at `root`, which may not exist yet."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        for directory in reversed(Path(os.path.realpath(root)).parents):
            if directory.stat().st_mode & (stat.S_IWOTH | stat.S_ISVTX) == stat.S_IWOTH:
                return False
        for directory in (root, root / "blobs"):
            status = directory.stat()
            owners = {status.st_uid, directory.lstat().st_uid or status.st_uid}  # root may have made a symlink
            if owners != {os.geteuid()} or _is_writable_by_others(status):
                return False
    return True


def _is_writable_by_others(status: os.stat_result) -> bool:
    """Ignore write access for a group with the owner's name, which is private by convention (umask 002)."""
    if status.st_mode & stat.S_IWGRP and not status.st_mode & stat.S_IWOTH:
        with contextlib.suppress(KeyError):
            return grp.getgrgid(status.st_gid).gr_name != pwd.getpwuid(status.st_uid).pw_name
    return bool(status.st_mode & (stat.S_IWGRP | stat.S_IWOTH))
