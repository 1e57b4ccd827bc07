"""Select the cuDNN to link into a CUDA home."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Optional

from .._common.errors import InputError
from .._common.versions import is_in_series, parse_version, truncate_version
from .._environment.prefix import Prefix
from .._facts.toolkits import read_toolkit_version
from .discovery import Cudnn, find_cudnn

# NVIDIA's archives since and before cuDNN 8.3, and a toolkit that cuDNN was copied into.
_DIRECTORY_NAME = re.compile(r"cudnn-.*_cuda([\d.]+)(?:-archive)?|cudnn-([\d.]+)-linux.*|cuda-([\d.]+)")
_CONDA_DEPENDENCY = re.compile(r"^(?:cuda-version|cudatoolkit) [>=]*(\d+)", re.MULTILINE)


def select_cudnn(src: Optional[Path], version: Optional[str], home: Path) -> Cudnn:
    """Return the only cuDNN under `src` that was built for the CUDA in `home`, or the newest that matches `version`."""
    location = str(src or "this host")
    candidates = _find_candidates(src)
    matches = [cudnn for cudnn in candidates if not version or is_in_series(cudnn.version, version)]
    if not matches:
        reason = f"{location} has only:{_format_list(candidates)}"
        raise InputError(f"Cannot find cuDNN {version}", reason, "Install it, or change version or src.")

    cuda = read_toolkit_version(home.resolve())
    builds = [(cudnn, _detect_cuda_version(cudnn)) for cudnn in matches]
    compatible = [
        (cudnn, build)
        for cudnn, build in builds
        if not (cuda and build) or is_in_series(cuda, truncate_version(build, 1))
    ]
    if not compatible:
        reason = f"{location} has only builds for another major version:{_format_list(matches)}"
        raise InputError(f"Cannot find cuDNN for CUDA {cuda} in {home}", reason, "Install that build, or change src.")
    if not version and len(compatible) > 1:
        raise InputError(
            "Cannot choose a cuDNN", f"{location} has several:{_format_list(matches)}", "Set version or src."
        )
    newest = max(parse_version(cudnn.version) for cudnn, _build in compatible)
    compatible = [(cudnn, build) for cudnn, build in compatible if parse_version(cudnn.version) == newest]
    if not cuda and len({build for _cudnn, build in compatible if build}) > 1:
        reason = f"{home} states no CUDA version, and {location} has builds for several:{_format_list(matches)}"
        raise InputError("Cannot choose a cuDNN", reason, "Set src to the directory of one build.")
    return next(
        (cudnn for cudnn, build in compatible if cuda and build and is_in_series(cuda, build)), compatible[0][0]
    )


def _find_candidates(src: Optional[Path]) -> list[Cudnn]:
    discovered = find_cudnn(src)
    if not discovered:
        raise InputError(
            "Cannot find cuDNN",
            f"{src or 'this host'} has no cuDNN headers with libraries of the same version",
            "Install cuDNN with its development files, or set src to the directory that holds it.",
        )
    candidates = [cudnn for cudnn in discovered if src or not _is_in_managed_environment(cudnn)]
    if not candidates:
        raise InputError(
            "Cannot find cuDNN",
            f"it is only in managed environments, where an update would break the links:{_format_list(discovered)}",
            "Install cuDNN outside them, or set src to one of them.",
        )
    return candidates


def _is_in_managed_environment(cudnn: Cudnn) -> bool:
    prefixes = [parent for parent in cudnn.lib.parents if (parent / "conda-meta").is_dir()]
    default_root = Path("~/gpufleet").expanduser().resolve()
    return any(default_root in prefix.parents or any(prefix.glob("conda-meta/gpufleet-*")) for prefix in prefixes)


def _detect_cuda_version(cudnn: Cudnn) -> Optional[str]:
    """Return the CUDA version that `cudnn` was built for. Its headers do not state it, so its packaging is read."""
    if cudnn.layout == "conda":
        prefix = Prefix(cudnn.lib.parent)
        records = (
            prefix.read_record(entry) for entry in prefix.list_dists() if entry.startswith(("cudnn-", "libcudnn-"))
        )
        versions = _CONDA_DEPENDENCY.findall(
            "\n".join(spec for record in records for spec in record.get("depends", []))
        )
    elif cudnn.layout == "pip":
        metadata = cudnn.lib.parents[2].glob(f"nvidia_cudnn_cu*-{cudnn.version}*.dist-info")
        versions = [str(parse_version(path.name)[0]) for path in metadata]
    else:
        names = (_DIRECTORY_NAME.fullmatch(name) for name in reversed(cudnn.lib.parts))
        versions = [version for name in names if name for version in name.groups() if version]
    return next(iter(versions), None)


def _format_list(installations: Sequence[Cudnn]) -> str:
    return "".join(f"\n  {cudnn.version} ({cudnn.layout}) in {cudnn.include}" for cudnn in installations)
