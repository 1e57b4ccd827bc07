"""Find conda's executables on a host, and the prefix of a named environment."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Optional

from .._common.errors import ParameterError
from .._common.files import lock_file, write_text
from .prefix import Prefix, expand_prefix
from .schema import EnvironmentLocation

_TOOLS = ("micromamba", "mamba", "conda")
_COMMON_ROOTS = (
    "~/gpufleet/conda", "~/miniforge3", "~/miniconda3", "~/anaconda3", "~/anaconda2", "~/mambaforge", "~/micromamba",
    "/opt/conda", "/opt/miniforge3", "/opt/miniconda3", "/opt/anaconda3", "/opt/anaconda2",
)  # fmt: skip


def find_prefix(location: EnvironmentLocation) -> Prefix:
    if location["prefix"]:
        return expand_prefix(location["prefix"])
    tools = find_tools(location["executable"], location["stack_root"])
    return Prefix(find_named_environment(str(location["name"]), tools, location["stack_root"])).resolve_generation()


def find_tools(executable: Optional[str], stack_root: Optional[str]) -> list[Path]:
    """Return `executable` if it is set, or else the host's micromamba, mamba and conda."""
    if executable:
        if path := shutil.which(os.path.expanduser(executable)):
            return [Path(path)]
        raise ParameterError("executable", executable, "an executable on the host", "Correct it, or omit it.")
    roots = ([f"{stack_root}/conda"] if stack_root else []) + list(_COMMON_ROOTS)
    search_path = os.pathsep.join([os.environ.get("PATH", ""), *(os.path.expanduser(f"{root}/bin") for root in roots)])
    return [Path(path) for tool in _TOOLS if (path := shutil.which(tool, path=search_path))]


def find_named_environment(name: str, tools: list[Path], stack_root: Optional[str]) -> Path:
    """Return the prefix of the environment `name`. A new one goes into the first writable directory of environments."""
    roots = [root.path for root in map(_find_installation, tools) if root and _has_conda(root)]
    if name == "base":
        if not roots:
            raise ParameterError("name", name, "another name, since the host has no conda", "Set `prefix` instead.")
        return roots[0]
    directories = [Path(directory).expanduser() for directory in _list_envs_directories(roots, stack_root)]
    existing = (directory / name for directory in directories if (directory / name / "conda-meta").is_dir())
    writable = (directory / name for directory in directories if _can_create(directory))
    return next(existing, None) or next(writable, directories[-1] / name)


def is_base(prefix: Prefix) -> bool:
    if prefix.path != prefix.public_path:
        return False
    has_base_directories = (prefix.path / "envs").is_dir() or (prefix.path / "pkgs").is_dir()
    has_tool = any((prefix.path / "bin" / tool).exists() for tool in _TOOLS)
    return has_base_directories or (has_tool and prefix.path.parent.name != "envs")


def set_registered(prefix: Prefix, present: bool) -> None:
    """Add `prefix` to `conda env list`, or remove it. As in conda, a read-only home directory is not an error."""
    registry = Path("~/.conda/environments.txt").expanduser()
    with contextlib.suppress(OSError), lock_file(registry):
        lines = registry.read_text("utf-8").splitlines()
        if (str(prefix.public_path) in lines) != present:
            lines = [line for line in lines if line != str(prefix.public_path)] + [str(prefix.public_path)] * present
            write_text(registry, "".join(f"{line}\n" for line in lines))


def _find_installation(tool: Path) -> Optional[Prefix]:
    root = Prefix(tool.resolve().parent.parent)
    return root if root.meta.is_dir() else None


def _has_conda(root: Prefix) -> bool:
    return (root.path / "condabin").is_dir() or (root.path / "bin" / "conda").exists()  # condabin is new in conda 4.6


def _list_envs_directories(roots: list[Path], stack_root: Optional[str]) -> Iterator[str]:
    if stack_root:
        yield f"{stack_root}/envs"
    yield from filter(None, os.environ.get("CONDA_ENVS_PATH", "").split(os.pathsep))
    base_condarcs = (root / name for root in roots for name in (".condarc", "condarc.d/gpufleet.yml"))
    for condarc in [Path("~/.condarc").expanduser(), *base_condarcs]:
        text = condarc.read_text("utf-8") if os.access(condarc, os.R_OK) else ""
        for block in re.findall(r"^envs_dirs:(.*(?:\n\s*-.*)*)", text, re.MULTILINE):
            yield from map(os.path.expandvars, re.findall(r"""[~/$][^\s,\]'"]*""", block))
    if "MAMBA_ROOT_PREFIX" in os.environ:
        yield os.environ["MAMBA_ROOT_PREFIX"] + "/envs"
    yield from (str(root / "envs") for root in roots)
    yield "~/.conda/envs"


def _can_create(directory: Path) -> bool:
    return os.access(next(filter(os.path.exists, (directory, *directory.parents))), os.W_OK)
