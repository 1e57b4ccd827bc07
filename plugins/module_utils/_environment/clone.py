"""Replace the environment in a prefix with a captured one, atomically."""

import contextlib
import os
import shutil
import stat
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Optional, TypedDict, cast

from .._common.cache import ArtifactRef
from .._common.changes import Changes
from .._common.errors import ConflictError, IntegrityError, join_names
from .._common.files import CHUNK_SIZE, file_digest, write_document
from .._common.platform import get_platform
from .._common.protocol import ModuleCall, Result
from .._common.versions import parse_version
from .._generations.layout import Generations
from . import locate
from .backup import predict_backups
from .capture import compute_content_digest
from .current import run_verify_commands
from .inspection import list_packages, recover_transaction, validate_prefix
from .manifest import SETTINGS, FileManifest, list_manually_installed_files, list_package_files
from .prefix import CLONE_FORMAT, CLONE_METADATA, Prefix, expand_prefix
from .schema import CloneMetadata, EnvironmentSummary
from .snapshot import list_files, list_parents
from .transaction import Transaction


class CloneParams(TypedDict):
    prefix: str
    archive: ArtifactRef
    verify: list[str]
    source_digest: Optional[str]  # the captured environment's content digest, if it has this prefix too


class PreviewParams(TypedDict):
    prefix: str
    incoming: list[str]  # the files in the archive


def inspect_clone(call: ModuleCall[CloneParams]) -> Result:
    prefix, sha256 = expand_prefix(call.params["prefix"]), call.params["archive"]["sha256"]
    backups = recover_transaction(prefix, call.check_mode)
    validate_prefix(prefix)
    if (locate.is_base(prefix) and not prefix.read_clone_metadata()["files"]) or prefix.is_frozen():
        reason = "it is a base installation, or marked as frozen"
        raise ConflictError(f"Cannot replace {prefix.path}", reason, "Choose another `prefix`.")
    generations = Generations(prefix)
    if labels := [label for label, item in generations.list_labels().items() if item == prefix.path.name]:
        reason = f"a clone changes it in place, and its generation has the label {labels[0]}"
        raise ConflictError(f"Cannot replace {prefix.public_path}", reason, "Choose another `prefix`.")
    changes = Changes(call.check_mode)
    is_current = _is_installed(prefix, sha256) or _is_source(prefix, call.params["source_digest"])
    if (backups is not None and call.check_mode) or not is_current:
        before = f"{len(prefix.list_dists())} conda packages" if prefix.meta.is_dir() else None
        changes.record(str(prefix.public_path), before, f"a clone of {sha256[:12]}")
    elif not call.check_mode:
        run_verify_commands(prefix, call.params["verify"])
    return changes.result(occupied=prefix.is_occupied(), backups=backups or {}, **_summarize_clone(prefix))


def preview_backups(call: ModuleCall[PreviewParams]) -> Result:
    """For check mode: predict the backups of `install_clone`."""
    prefix = expand_prefix(call.params["prefix"])
    forced = list_manually_installed_files(prefix)
    return {"backups": predict_backups(prefix, _list_outgoing_files(prefix), call.params["incoming"], forced)}


def install_clone(call: ModuleCall[CloneParams]) -> Result:
    prefix, archive = expand_prefix(call.params["prefix"]), call.params["archive"]
    notices: list[str] = []
    with Transaction(prefix).acquire_lock() as transaction:
        if not _is_installed(prefix, archive["sha256"]):  # a host that shares this directory may have installed it
            transaction.force_backup(list_manually_installed_files(prefix))
            with transaction.atomic(""):
                transaction.delete(_list_outgoing_files(prefix))
                digests = _extract_archive(call.cache.path(archive), transaction)
                notices = _check_platform(prefix)
                commands = ["python -c pass"] if "python" in prefix.list_versions() else []
                run_verify_commands(prefix, commands + call.params["verify"])
                files, fingerprint = sorted(digests), prefix.compute_fingerprint()
                notices += _describe_root_only_files(prefix, files)
                metadata = CloneMetadata(
                    sha256=archive["sha256"], files=files, fingerprint=fingerprint, digests=digests
                )
                write_document(prefix.meta / CLONE_METADATA, CLONE_FORMAT, metadata, indent=None)
        call.cache.evict(archive)
    locate.set_registered(prefix, present=True)
    return dict(_summarize_clone(prefix), notices=notices, backups=transaction.backups)


@contextlib.contextmanager
def open_archive(archive: Path) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(archive, "r|*") as opened:
            yield opened
    except (tarfile.TarError, EOFError) as error:
        raise IntegrityError("Cannot unpack the clone", str(error), "Create the archive with conda_capture.") from error


def _list_outgoing_files(prefix: Prefix) -> list[str]:
    """Return the files of all packages and of an earlier clone. A modified file outside any package is preserved."""
    manifest = FileManifest(prefix)
    packaged = list_package_files(prefix, prefix.list_dists(), prefix.list_metadata_paths())
    return [
        name for name in list_files(prefix.path) if name in packaged or name in SETTINGS or manifest.is_disposable(name)
    ]


def _summarize_clone(prefix: Prefix) -> EnvironmentSummary:
    pip_packages = {name: package["version"] for name, package in list_packages(prefix)["pip"].items()}
    return {"prefix": str(prefix.public_path), "packages": prefix.list_versions(), "pip_packages": pip_packages}


def _is_installed(prefix: Prefix, sha256: str) -> bool:
    metadata = prefix.read_clone_metadata()
    return (
        metadata.get("sha256") == sha256
        and metadata["fingerprint"] == prefix.compute_fingerprint()
        and all(os.path.lexists(prefix.path / name) for name in metadata["files"] if not name.endswith(".pyc"))
    )


def _is_source(prefix: Prefix, source_digest: Optional[str]) -> bool:
    """Return whether `prefix` is the captured environment itself, as on a shared file system."""
    return source_digest is not None and prefix.meta.is_dir() and compute_content_digest(prefix) == source_digest


def _extract_archive(archive: Path, transaction: Transaction) -> dict[str, Optional[str]]:
    """Return the SHA-256 of each extracted file, and None for a symlink.

    Each file is a new inode: writing into an existing one would change the snapshot too.
    """
    root = transaction.prefix.path
    digests: dict[str, Optional[str]] = {}
    directory_modes: dict[str, int] = {}
    with open_archive(archive) as opened:
        for member in opened:
            if member.isdir():
                name = os.path.normpath(member.name)
                directory_modes[name] = member.mode
                if not (root / name).is_dir():
                    transaction.remove_conflicts([member.name])
                    _create_directories(root, [name, *list_parents([name])], directory_modes)
                continue
            [name] = transaction.add_to_journal([member.name])
            path = root / name
            if name in digests:  # conda-pack appends a bin/activate, also where the user has one
                continue
            if os.path.lexists(path) or not path.parent.is_dir():
                transaction.remove_conflicts([name])
                _create_directories(root, list_parents([name]), directory_modes)
            if member.issym():
                path.symlink_to(member.linkname)
            elif member.islnk() and member.linkname in digests:
                os.link(root / member.linkname, path, follow_symlinks=False)
            elif member.isfile():
                mode = member.mode & _get_mode_mask(root, name, directory_modes)
                with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as stream:
                    shutil.copyfileobj(cast(IO[bytes], opened.extractfile(member)), stream, CHUNK_SIZE)
                os.utime(path, (member.mtime, member.mtime))  # bytecode is valid only for this mtime
            else:
                reason = f"{member.name} is a special file, or a hard link that leads out of the archive"
                raise IntegrityError("Invalid clone archive", reason, "Create the archive with conda_capture.")
            digests[name] = None if path.is_symlink() else file_digest(path)
    return digests


def _create_directories(root: Path, names: Iterable[str], directory_modes: dict[str, int]) -> None:
    for name in sorted(names):
        (root / name).mkdir(directory_modes.get(name, 0o777) & 0o777 | 0o700, exist_ok=True)


def _get_mode_mask(root: Path, name: str, directory_modes: dict[str, int]) -> int:
    """Deny the group or others access to `name` if a parent excluded them in the source and allows them here."""
    mask = 0o777
    for parent in list_parents([name]):
        for permissions, search in ((stat.S_IRWXG, stat.S_IXGRP), (stat.S_IRWXO, stat.S_IXOTH)):
            if not directory_modes.get(parent, 0o777) & search and (root / parent).stat().st_mode & search:
                mask &= ~permissions
    return mask


def _describe_root_only_files(prefix: Prefix, files: list[str]) -> list[str]:
    """Return a warning about private `files` if the verify commands ran as root, and so could not detect them."""
    names = (name for name in files if not name.endswith(".pyc") and not name.startswith("conda-meta/"))
    private = [name for name in names if not (prefix.path / name).lstat().st_mode & stat.S_IROTH]
    if os.geteuid() or not private:
        return []
    return [f"Only root can read {len(private)} files that were private in the original: {join_names(private)}"]


def _check_platform(prefix: Prefix) -> list[str]:
    """Raise if the extracted clone is for another prefix or architecture. Return a warning if glibc is older."""
    metadata, host = prefix.read_clone_metadata(), get_platform()
    source = metadata.get("platform", {})
    if (metadata.get("prefix"), source.get("machine")) != (str(prefix.public_path), host["machine"]):
        raise ConflictError(
            f"Cannot install the clone in {prefix.path} on {host['machine']}",
            f"it is for {metadata['prefix']} on {source['machine']}" if source else "conda_capture did not create it",
            "Capture it on a host of this architecture, with this prefix as `target`.",
        )
    is_older = parse_version(host["glibc"] or "0") < parse_version(source["glibc"] or "0")
    return [f"The clone comes from glibc {source['glibc']}, and this host has {host['glibc']}."] if is_older else []
