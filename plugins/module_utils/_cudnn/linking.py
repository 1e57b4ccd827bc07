"""Link a cuDNN into a CUDA home."""

from pathlib import Path
from typing import Optional, TypedDict

from .._common.changes import Changes
from .._common.errors import ParameterError
from .._common.files import expand_path
from .._common.links import LinkManifest, get_library_directory, relink
from .._common.protocol import ModuleCall, Result
from .discovery import Cudnn
from .selection import select_cudnn

LIBRARY = "cuDNN"


class CudnnOptions(TypedDict):
    src: Optional[str]
    cuda_home: str
    include_dir: Optional[str]
    version: Optional[str]
    state: str


def reconcile_links(call: ModuleCall[CudnnOptions]) -> Result:
    """Create or remove the links, as the options of cudnn_symlink specify."""
    options, changes = call.params, Changes(call.check_mode)
    paths = (options["cuda_home"], options["src"], options["include_dir"])
    home, src, include_dir = (expand_path(path) if path else None for path in paths)
    if home and options["state"] == "absent":
        relink(home, LIBRARY, {}, changes)
        return changes.result(links={})
    if not home or not home.is_dir():
        raise ParameterError("cuda_home", options["cuda_home"], "a directory", "Install CUDA, or set cuda_home.")
    cudnn = select_cudnn(src, options["version"], home)
    links = link_cudnn(cudnn, home, changes, include_dir)
    return changes.result(version=cudnn.version, links={str(path): str(source) for path, source in links.items()})


def link_cudnn(cudnn: Cudnn, home: Path, changes: Changes, include_dir: Optional[Path] = None) -> dict[Path, Path]:
    """Return the links. A directory that already has managed headers is updated too, so it never has stale ones."""
    manifest = LinkManifest(home, LIBRARY)
    header_directories = [path.parent for path in manifest.links if path.suffix == ".h" and manifest.owns(path)]
    links = {get_library_directory(home) / name: source for name, source in cudnn.libraries.items()}
    for directory in (home / "include", *header_directories, *([include_dir] if include_dir else [])):
        links.update({directory.resolve() / name: source for name, source in cudnn.headers.items()})
    relink(home, LIBRARY, links, changes)
    return links
