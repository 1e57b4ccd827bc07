"""Finish the task for an environment whose packages need no change."""

import contextlib
import errno
from collections.abc import Iterator

from .._common.protocol import ModuleCall, Result
from .._generations.layout import Generations
from .._generations.switching import refresh_host
from .access import apply_access
from .current import merge_alternatives, run_verify_commands
from .install_manifest import read_install_manifest, write_install_manifest
from .prefix import Prefix, expand_prefix
from .schema import ConfirmParams
from .transaction import Transaction
from .update import record_installed_files


def confirm_environment(call: ModuleCall[ConfirmParams]) -> Result:
    """Run the `verify` commands and apply `access`. If the prefix is writable, record the request and the host."""
    params, notices = call.params, []
    prefix = expand_prefix(params["prefix"])
    run_verify_commands(prefix, params["verify"])
    generations = Generations(prefix)
    if generations.exists():
        generations.apply_access(params["access"])
        with _ignore_read_only(), generations.acquire_lock(params["host"]):
            notices = refresh_host(generations)
            _write_manifest(generations.get_current(), params, keeps_stamps=True)
    else:
        apply_access(prefix.path, params["access"])
        if params["manifest"]:
            with _ignore_read_only(), Transaction(prefix).acquire_lock():
                _write_manifest(prefix, params, keeps_stamps=False)
    return {"notices": notices}


def _write_manifest(prefix: Prefix, params: ConfirmParams, keeps_stamps: bool) -> None:
    """A generation keeps its stamps, by which the next one tells the users' edits from the packages' files."""
    if params["manifest"] and prefix.compute_fingerprint() == params["fingerprint"]:
        if keeps_stamps and (stored := read_install_manifest(prefix)):
            merge_alternatives(params["manifest"], stored)
            write_install_manifest(prefix, params["manifest"], stored.files)
        else:
            record_installed_files(prefix, params["manifest"])


@contextlib.contextmanager
def _ignore_read_only() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
