"""Install cuDNN and NCCL for a toolkit, from packages or from NVIDIA's archives."""

import tempfile
from pathlib import Path
from typing import Optional

from .._common.cache import ArtifactRef
from .._common.errors import InputError
from .._common.links import get_library_directory, relink
from .._common.process import run
from .._common.versions import is_in_series
from .._cudnn.linking import link_cudnn
from .._cudnn.selection import select_cudnn
from .._os_packages.install import hold_packages
from .context import NvidiaContext
from .specs import LibrarySpec
from .toolkit import install_spec

ARCHIVE_DIRECTORY = Path("/opt/nvidia")


def reconcile_libraries(context: NvidiaContext, cudnn: Optional[LibrarySpec], nccl: Optional[LibrarySpec]) -> None:
    if cudnn:
        _reconcile_cudnn(context, cudnn, Path(cudnn["home"]))
    if nccl:
        _reconcile_nccl(context, nccl, Path(nccl["home"]))


def _reconcile_cudnn(context: NvidiaContext, spec: LibrarySpec, home: Path) -> None:
    if spec["archive"]:
        root = _extract_archive(context, "cudnn", spec, spec["archive"])
    else:
        root = None if _install_and_hold(context, spec) and context.check_mode else Path("/usr/include")
    if root and home.is_dir():
        link_cudnn(select_cudnn(root, spec["version"], home), home, context.changes)
    else:
        context.changes.record(f"cuDNN in {home}", None, "linked")


def _reconcile_nccl(context: NvidiaContext, spec: LibrarySpec, home: Path) -> None:
    """Packages install NCCL on the compiler's search path. An archive's files are linked into `home`."""
    if not spec["archive"]:
        _install_and_hold(context, spec)
        relink(home, "NCCL", {}, context.changes)
    elif root := _extract_archive(context, "nccl", spec, spec["archive"]):
        relink(home, "NCCL", _build_nccl_links(root, home, spec["archive"]["name"], spec["version"]), context.changes)


def _install_and_hold(context: NvidiaContext, spec: LibrarySpec) -> bool:
    """Without a hold, an upgrade would replace the library with its build for the newest CUDA."""
    is_changed = install_spec(context, spec)
    hold_packages(context.manager, spec["packages"], context.changes)
    return is_changed


def _extract_archive(context: NvidiaContext, name: str, spec: LibrarySpec, archive: ArtifactRef) -> Optional[Path]:
    """Return the directory with the files of `archive`, or None in check mode if it does not exist yet."""
    directory = ARCHIVE_DIRECTORY / f"{name}-{archive['sha256'][:12]}"
    if directory.exists():
        return directory
    context.required_blobs.append(archive)
    install_spec(context, spec)
    context.changes.record(str(directory), None, archive["name"])
    if context.check_mode:
        return None
    ARCHIVE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ARCHIVE_DIRECTORY, prefix=".partial-") as temp_directory:
        partial = Path(temp_directory, "files")
        partial.mkdir()
        run(
            ["tar", "--no-same-owner", "--no-same-permissions", "-xf", context.cache.path(archive), "-C", partial]
        ).check(
            f"Cannot extract {archive['name']}",
            f"Use NVIDIA's tar archive, and check the space in {ARCHIVE_DIRECTORY}.",
        )
        partial.rename(directory)
    context.cache.evict(archive)
    return directory


def _build_nccl_links(root: Path, home: Path, archive_name: str, expected: Optional[str]) -> dict[Path, Path]:
    library = next(root.rglob("libnccl.so.*.*"), None)
    version = library.name.partition(".so.")[2] if library else ""
    if not library or not is_in_series(version, expected or ""):
        raise InputError(
            f"Cannot install NCCL from {archive_name}",
            f"it contains version {version}, not {expected}" if library else "it contains no libnccl.so",
            "Set nccl_src to the archive of the requested version.",
        )
    links = {(home / "include").resolve() / header.name: header for header in root.rglob("nccl*.h")}
    for name in ("libnccl.so", f"libnccl.so.{version.partition('.')[0]}", library.name):
        links[get_library_directory(home) / name] = library
    return links
