"""Install a CUDA toolkit beside existing ones. Its packages retarget /usr/local/cuda, which is undone by default."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Optional

from .._common.changes import Changes
from .._common.errors import ConflictError
from .._common.files import read_document, write_document
from .._os_packages.install import install_missing, suspend_holds
from .context import NvidiaContext
from .repositories import add_sources
from .specs import CudaSpec, PackageSpec

DEFAULT_LINK = Path("/usr/local/cuda")
# The link's intended target. It survives a failure, since any later dpkg run may finish the package and move the link.
JOURNAL_PATH = Path("/var/lib/gpufleet/default-cuda.json")
FORMAT = 1


def reconcile_cuda(context: NvidiaContext, spec: CudaSpec) -> None:
    home = Path(spec["home"])
    with preserve_default_link(home, spec["default"], context.changes):
        if not any(home.glob("bin/*uninstall*")):  # a toolkit from a .run installer is left unchanged
            install_spec(context, spec)


def install_spec(context: NvidiaContext, spec: PackageSpec) -> bool:
    """Install the missing packages of `spec` from its sources, and return whether there were any."""
    missing = context.manager.list_missing(spec["packages"])
    if missing:
        context.missing_packages += missing
        add_sources(context, spec["sources"])
        with suspend_holds(context.manager, spec["packages"], context.changes):
            install_missing(context.manager, missing, context.changes, spec["excluded"])
    return bool(missing)


@contextlib.contextmanager
def preserve_default_link(home: Path, make_default: bool, changes: Changes) -> Iterator[None]:
    """Keep the link's target while the block installs the toolkit at `home`. With `make_default`, link to `home`."""
    actual = DEFAULT_LINK.resolve() if DEFAULT_LINK.is_symlink() and DEFAULT_LINK.exists() else None
    desired = _recover_target(actual, changes)
    if make_default:
        if DEFAULT_LINK.exists() and not DEFAULT_LINK.is_symlink():
            raise ConflictError(f"Cannot make {home} the default", f"{DEFAULT_LINK} is a directory", "Move it away.")
        desired = home.resolve()
    changes.record(str(DEFAULT_LINK), str(actual) if actual else None, str(desired) if desired else None)
    if changes.check_mode:
        yield
        return
    from .._common.links import set_symlink

    write_document(JOURNAL_PATH, FORMAT, {"default": desired and str(desired), "installing": str(home.resolve())})
    try:
        yield
    finally:
        if desired and desired.exists() and DEFAULT_LINK.resolve() != desired:
            set_symlink(DEFAULT_LINK, str(desired))
    JOURNAL_PATH.unlink()


def _recover_target(actual: Optional[Path], changes: Changes) -> Optional[Path]:
    """Return the target before an interrupted installation, or `actual` if a user has retargeted the link since."""
    journal = read_document(JOURNAL_PATH, FORMAT)
    if not journal:
        return actual
    changes.record(f"installation of {journal['installing']}", "interrupted", None)
    is_overwritten = not DEFAULT_LINK.exists() or actual == Path(journal["installing"])
    previous = Path(journal["default"]) if journal["default"] else None
    return previous if is_overwritten and previous and previous.exists() else actual
