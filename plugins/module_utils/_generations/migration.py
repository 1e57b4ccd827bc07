"""Turn an environment that is a plain directory into the generation ORIGINAL_ID.

A job that started in the directory knows only the public path, so the directory must stay there until the job ends.
Meanwhile, the hooks send new jobs to the new generation.
"""

import ctypes
import errno
import os
import shutil

from .._common.errors import join_names
from .._environment.prefix import SNAPSHOTS_DIRECTORY, Prefix
from .._environment.snapshot import remove_empty_directories
from .contents import Contents
from .hooks import install_hooks
from .layout import ORIGINAL_ID, GenerationMetadata, Generations

# glibc has no function for renameat2 before 2.28.
_RENAMEAT2 = {"x86_64": 316, "aarch64": 276, "ppc64le": 357}
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
# NFS cannot exchange two names, and overlayfs cannot rename a directory of an image's layer.
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.EXDEV)


def adopt_directory(generations: Generations) -> None:
    """Give the directory the hooks, and turn each of its rollback snapshots into a generation."""
    original = generations.get(ORIGINAL_ID)
    snapshots = [Prefix(path, original.path) for path in original.list_snapshots()]
    state_ids = filter(None, (prefix.read_state_id() for prefix in (original, *snapshots)))
    generations.host.state_ids = sorted({*generations.host.state_ids, *state_ids})
    generations.save()
    for snapshot in snapshots:
        contents, generation_id = Contents(generations, snapshot), snapshot.path.name[:8]
        discarded = contents.files  # the directory has the later state of the users' files
        generations.write_metadata(generation_id, GenerationMetadata(number=-1, has_served=True, discarded=discarded))
        install_hooks(snapshot)
        status = original.path.stat()
        os.chmod(snapshot.path, status.st_mode)
        shutil.move(snapshot.path, generations.get(generation_id).path)
    remove_empty_directories(original.path, [SNAPSHOTS_DIRECTORY])
    install_hooks(original)


def replace_directory(generations: Generations, target: Prefix, assumes_idle: bool) -> list[str]:
    """Replace the directory with a symlink to `target`. If jobs run in it, return a warning instead."""
    public_path, original = generations.public_path, generations.directory / ORIGINAL_ID
    if pids := list(map(str, generations.list_unbound_jobs(assumes_idle))):
        return [
            f"The processes {join_names(pids)} may have started in {public_path} before it had generations, so that "
            "directory stays until a run finds them ended. Python, its scripts and activation already lead to the new "
            f"generation; other executables in {public_path}/bin do not. If these processes are other users' and do "
            "not use it, run conda_generation with state=pruned."
        ]
    link_text = os.path.relpath(target.path, public_path.parent)
    original.unlink(missing_ok=True)
    original.symlink_to(link_text)
    arguments = (
        _RENAMEAT2[os.uname().machine],
        _AT_FDCWD,
        os.fsencode(public_path),
        _AT_FDCWD,
        os.fsencode(original),
        _RENAME_EXCHANGE,
    )
    if ctypes.CDLL(None, use_errno=True).syscall(*arguments):
        if (code := ctypes.get_errno()) not in _UNSUPPORTED:
            raise OSError(code, os.strerror(code), str(public_path))
        original.unlink()
        shutil.move(public_path, original)
        public_path.symlink_to(link_text)
    return []
