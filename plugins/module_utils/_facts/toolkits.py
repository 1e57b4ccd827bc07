"""CUDA toolkits and NCCL, as installed outside any environment."""

import shutil
from pathlib import Path
from typing import Optional

from .._common.versions import parse_version
from .reading import ROOT, read_system_file, search_group
from .records import LibraryInfo, ToolkitInfo

_HOMES = ("usr/local/cuda*", "opt/cuda*", "usr")
_LIBRARY_DIRECTORIES = ("lib64", "lib", "lib/*-linux-gnu", "targets/*/lib")


def find_toolkits(root: Path = ROOT) -> list[ToolkitInfo]:
    """Return the CUDA homes that have nvcc, newest first. A runtime or the remains of a removal is not a toolkit."""
    versions = {home: read_toolkit_version(home) for home in _list_cuda_homes(root) if (home / "bin/nvcc").exists()}
    toolkits = [ToolkitInfo(version=version, home=str(home)) for home, version in versions.items() if version]
    return sorted(toolkits, key=lambda toolkit: parse_version(toolkit["version"]), reverse=True)


def find_nccl(root: Path = ROOT) -> list[LibraryInfo]:
    """Return the NCCL libraries, newest first."""
    paths = {
        path.resolve()
        for home in (*_list_cuda_homes(root), root / "usr/local")
        for directory in _LIBRARY_DIRECTORIES
        for path in home.glob(f"{directory}/libnccl.so.*.*")
        if path.exists()
    }
    libraries = [LibraryInfo(version=path.name.split(".so.")[-1], lib=str(path.parent)) for path in sorted(paths)]
    return sorted(libraries, key=lambda library: parse_version(library["version"]), reverse=True)


def _list_cuda_homes(root: Path) -> list[Path]:
    homes = {path.resolve() for pattern in _HOMES for path in root.glob(pattern)}
    if compiler := shutil.which("nvcc"):
        homes.add(Path(compiler).resolve().parents[1])
    return sorted(homes)


def read_toolkit_version(home: Path) -> Optional[str]:
    """Which file holds the version depends on the release and on the packages that were chosen."""
    declared = search_group(
        r'"cuda"\s*:\s*\{[^}]*"version"\s*:\s*"([\d.]+)"', read_system_file(home / "version.json")
    ) or search_group(r"^CUDA Version ([\d.]+)", read_system_file(home / "version.txt"))
    number = search_group(r"^#define\s+CUDA_VERSION\s+(\d+)", read_system_file(home / "include/cuda.h"))
    from_header = number and f"{int(number) // 1000}.{int(number) % 1000 // 10}"
    return declared or from_header or search_group(r"^cuda-(\d+\.\d+)$", home.name)
