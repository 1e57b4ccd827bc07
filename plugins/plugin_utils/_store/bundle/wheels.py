"""Download the wheels that requirements need on a Python version other than the running one."""

import sys
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import Requirement

from ....module_utils._common.process import run


def download_wheels(
    requirements: Iterable[str], python_version: str, directory: Path, pip_args: Sequence[str], index_url: str | None
) -> None:
    """pip evaluates markers for the running interpreter despite --python-version, so they are evaluated here."""
    command = [sys.executable, "-m", "pip", "download", "--only-binary=:all:", f"--dest={directory}"]
    command += [f"--python-version={python_version}", *pip_args]
    requested: set[str] = set()
    needed = set(_apply_markers(requirements, python_version))
    while needed - requested:
        requested |= needed
        run([*command, *sorted(requested)], {"PIP_INDEX_URL": index_url} if index_url else {}).check(
            f"Cannot download the controller's libraries for Python {python_version}",
            "Check the package index, or name the controller's one version in bundle_pip_args with --python-version.",
        )
        dependencies = [line for wheel in directory.glob("*.whl") for line in _read_dependencies(wheel)]
        skipped = (line for line in dependencies if (marker := Requirement(line).marker) and not marker.evaluate())
        needed = set(_apply_markers(skipped, python_version))


def _apply_markers(lines: Iterable[str], python_version: str) -> Iterator[str]:
    """Yield the requirements that apply to `python_version`, without their markers."""
    environment = {"python_version": python_version, "python_full_version": f"{python_version}.0"}
    for requirement in map(Requirement, lines):
        if requirement.marker is None or requirement.marker.evaluate(environment):
            requirement.marker = None
            yield str(requirement)


def _read_dependencies(wheel: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        metadata_directory = next(path for path in zipfile.Path(archive).iterdir() if path.name.endswith(".dist-info"))
        return PathDistribution(metadata_directory).requires or []
