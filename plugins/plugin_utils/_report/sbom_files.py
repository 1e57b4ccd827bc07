"""The report's directory of SBOMs, which has one file for each package list."""

import functools
import re
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath

from ...module_utils._common.changes import Changes
from ...module_utils._common.files import data_digest
from ...module_utils._common.managed_files import is_managed, remove_managed, write_managed
from .records import PackageDocument

# Part of each file's name. Increment it when `format_sbom` changes its output, or existing files are not rewritten.
_REVISION = 1
_DIRECTORY, _SUFFIX = "sbom", ".cdx.json"
SBOM_PATH = rf"{_DIRECTORY}/[\w.-]+{re.escape(_SUFFIX)}"

type SbomLoaders = dict[str, Callable[[], str]]  # by path relative to the report, a function that returns the content


def get_sbom_path(list_id: str, document: PackageDocument) -> str | None:
    """Return the path relative to the report, or None if `document` lacks what an SBOM needs."""
    name = re.sub(r"[^\w.-]", "_", PurePosixPath(document["prefix"]).name[:100], flags=re.ASCII)
    digest = data_digest([_REVISION, list_id])[:12]
    return f"{_DIRECTORY}/{name}-{digest}{_SUFFIX}" if document["has_details"] else None


def build_sbom_loaders(documents: Mapping[str, PackageDocument]) -> SbomLoaders:
    def format_document(document: PackageDocument) -> str:
        from .sbom import format_sbom

        return format_sbom(document)

    return {
        name: functools.partial(format_document, document)
        for list_id, document in documents.items()
        if (name := get_sbom_path(list_id, document))
    }


def write_sboms(report_directory: Path, loaders: SbomLoaders, changes: Changes) -> None:
    """Write the SBOMs of `loaders` that are missing or edited, and delete the other unedited ones."""
    paths = {report_directory / name: load for name, load in loaders.items()}
    for path in sorted((report_directory / _DIRECTORY).glob(f"*{_SUFFIX}")):
        if path not in paths and is_managed(path):
            remove_managed(path, changes)
    for path, load in paths.items():
        if not is_managed(path):
            write_managed(path, load(), changes)
