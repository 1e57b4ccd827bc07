"""Find cuDNN in any layout: deb, rpm, NVIDIA's archives, pip wheels and conda environments."""

import glob
import re
from pathlib import Path
from typing import NamedTuple, Optional

from .._common.files import expand_path
from .._facts.records import CudnnInfo

_CONDA_BASES = ("/opt/*conda*", "/opt/*forge*", "~/*conda*", "~/*forge*", "~/.conda", "~/gpufleet", "$CONDA_PREFIX")
_CONDA_PREFIXES = (*_CONDA_BASES, *(f"{base}/envs/*" for base in _CONDA_BASES))
_PYTHON_PREFIXES = ("/usr", "/usr/local", "~/.local", "$VIRTUAL_ENV", *_CONDA_PREFIXES)

# The directories that usually have the headers, in order of preference.
SEARCH_PATH = (
    "/usr/include/*-linux-gnu",
    "/usr/include",
    "/usr/local/cuda*/include",
    "/usr/local/cuda*/targets/*/include",
    "/usr/local/include",
    "/usr/local/cudnn*/include",
    "/opt/cudnn*/include",
    "/opt/nvidia/cudnn*/include",
    *(f"{prefix}/include" for prefix in _CONDA_PREFIXES),
    *(f"{prefix}/lib*/python*/*-packages/nvidia/cudnn/include" for prefix in _PYTHON_PREFIXES),
)

# The version is in cudnn.h through 7 and in cudnn_version.h from 8. OS packages add a suffix such as _v8.
_VERSION_HEADER = re.compile(r"cudnn(_version)?(_v\d+)?\.h")
_HEADER = re.compile(r"(cudnn(?!_frontend)\w*?)(_v\d+)?\.h")


class Cudnn(NamedTuple):
    """`headers` and `libraries` map each name that a compiler or the loader looks up to the real file."""

    version: str
    layout: str  # package, archive, pip or conda
    include: Path
    lib: Path
    headers: dict[str, Path]
    libraries: dict[str, Path]

    def to_facts(self) -> CudnnInfo:
        return {"version": self.version, "layout": self.layout, "include": str(self.include), "lib": str(self.lib)}


def find_cudnn(root: Optional[Path] = None) -> list[Cudnn]:
    """Return each cuDNN with headers and libraries at any depth under `root`, or by default in SEARCH_PATH."""
    installations: dict[tuple[Path, str], Cudnn] = {}
    for header in _list_headers(root):
        cudnn = _inspect_header(header.resolve()) if _VERSION_HEADER.fullmatch(header.name) else None
        if cudnn:
            installations.setdefault((cudnn.lib, cudnn.version), cudnn)
    return list(installations.values())


def _list_headers(root: Optional[Path]) -> list[Path]:
    if root:
        return sorted(root.rglob("cudnn*.h"))
    return [Path(name) for pattern in SEARCH_PATH for name in sorted(glob.glob(f"{expand_path(pattern)}/cudnn*.h"))]


def _inspect_header(header: Path) -> Optional[Cudnn]:
    version = _read_header_version(header)
    if not version:
        return None
    include = header.parent
    prefix = include.parent.parent if include.parent.name == "include" else include.parent
    for lib in (*sorted(prefix.glob("lib/*-linux-gnu")), prefix / "lib64", prefix / "lib"):
        libraries = _list_libraries(lib, version)
        if "libcudnn.so" in libraries:
            return Cudnn(
                version, _detect_layout(prefix), include, lib.resolve(), _list_sibling_headers(header), libraries
            )
    return None


def _read_header_version(header: Path) -> Optional[str]:
    try:
        text = header.read_text(errors="replace")
    except OSError:  # a dangling link, or another user's file
        return None
    macros = dict(re.findall(r"^\s*#\s*define\s+CUDNN_(MAJOR|MINOR|PATCHLEVEL)\s+(\d+)", text, re.MULTILINE))
    return "{MAJOR}.{MINOR}.{PATCHLEVEL}".format(**macros) if len(macros) == 3 else None


def _detect_layout(prefix: Path) -> str:
    if prefix.match("*-packages/nvidia/*"):
        return "pip"
    if (prefix / "conda-meta").is_dir():
        return "conda"
    return "package" if prefix.name == "usr" else "archive"


def _list_sibling_headers(version_header: Path) -> dict[str, Path]:
    """Return the headers with the suffix of `version_header`, each by its name with and without that suffix."""
    matches = {path: _HEADER.fullmatch(path.name) for path in version_header.parent.glob("cudnn*.h")}
    version_match = matches.get(version_header)
    headers = {}
    for path, match in matches.items():
        if version_match and match and match.group(2) == version_match.group(2) and not path.is_symlink():
            headers[path.name] = headers[f"{match.group(1)}.h"] = path
    return headers


def _list_libraries(directory: Path, version: str) -> dict[str, Path]:
    """Return each library under all its names: .so, the SONAME, and the full version where a file has it."""
    major, minor, _patch = version.split(".")
    libraries = {}
    for stem in {path.name.partition(".so")[0] for path in directory.glob(f"libcudnn*.so.{major}*")}:
        soname, versioned = directory / f"{stem}.so.{major}", directory / f"{stem}.so.{version}"
        if versioned.is_file():
            libraries[versioned.name] = versioned
            if soname.resolve() != versioned.resolve():
                soname = versioned
        elif not soname.is_file() or not re.search(rf"\.so\.{major}(\.{minor}\..*)?$", soname.resolve().name):
            continue  # missing, or another release than the headers'
        libraries[f"{stem}.so.{major}"] = libraries[f"{stem}.so"] = soname
    return libraries
