"""Render the index files of an export: conda's repodata.json, and the pages of PEP 503 with PEP 658's metadata."""

import hashlib
import html
import json
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from packaging.metadata import parse_email

from ..._conda.archives import read_package_member
from ..._pypi.pip_sources import read_archive_member
from ..store import ArtifactStore
from .packages import CONDA_DIRECTORY, PIP_DIRECTORY, Package

# They affect a solve or an installation, and a lock does not record them.
_ARCHIVE_FIELDS = ("python_site_packages_path", "timestamp", "track_features")
_WHEEL_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
_SDIST_METADATA = re.compile(r"[^/]+/PKG-INFO")


def render_channel(store: ArtifactStore, packages: Iterable[Package]) -> dict[str, bytes]:
    """Return each repodata.json by its path. The dependencies are the locks', which have the channel's patches."""

    def create_repodata(subdir: str) -> dict[str, Any]:
        return {"info": {"subdir": subdir}, "packages": {}, "packages.conda": {}, "repodata_version": 1}

    documents = {"noarch": create_repodata("noarch")}  # conda rejects a channel without it
    for package in packages:
        subdir, name = Path(package.directory).name, package.blob["name"]
        record = {"build_number": 0, "depends": [], **_read_archive_fields(store, package), **package.record}
        record |= {"subdir": subdir, "sha256": package.blob["sha256"], "size": store.path(package.blob).stat().st_size}
        section = "packages.conda" if name.endswith(".conda") else "packages"
        documents.setdefault(subdir, create_repodata(subdir))[section][name] = {
            key: value for key, value in record.items() if key not in ("url", "fn")
        }
    return {
        f"{CONDA_DIRECTORY}/{subdir}/repodata.json": json.dumps(document, indent=1, sort_keys=True).encode()
        for subdir, document in documents.items()
    }


def render_simple_index(store: ArtifactStore, packages: Iterable[Package]) -> dict[str, bytes]:
    """Return the root page, each project's page and each wheel's metadata file, by path."""
    files, links = {}, dict[str, list[str]]()
    for package in sorted(packages, key=lambda package: package.path):
        name, metadata = package.blob["name"], _read_metadata(store, package)
        attributes = {"href": f"{quote(name)}#sha256={package.blob['sha256']}"}
        if requires_python := parse_email(metadata)[0].get("requires_python"):
            attributes["data-requires-python"] = requires_python
        if metadata and name.endswith(".whl"):
            files[f"{package.path}.metadata"] = metadata
            attributes["data-core-metadata"] = f"sha256={hashlib.sha256(metadata).hexdigest()}"
        links.setdefault(package.directory, []).append(_render_link(name, attributes))
    projects = [Path(directory).name for directory in links]
    links[PIP_DIRECTORY] = [_render_link(project, {"href": f"{quote(project)}/"}) for project in projects]
    return files | {f"{directory}/index.html": _render_page(items) for directory, items in links.items()}


def _read_archive_fields(store: ArtifactStore, package: Package) -> dict[str, Any]:
    index = json.loads(read_package_member(store, package.blob, "info/index.json") or "{}")
    return {key: index[key] for key in _ARCHIVE_FIELDS if index.get(key)}


def _read_metadata(store: ArtifactStore, package: Package) -> bytes:
    path = store.path(package.blob)
    if not package.blob["name"].endswith(".whl"):
        return read_archive_member(path, _SDIST_METADATA).encode()
    with zipfile.ZipFile(path) as archive:
        return next(map(archive.read, filter(_WHEEL_METADATA.fullmatch, archive.namelist())), b"")


def _render_link(text: str, attributes: dict[str, str]) -> str:
    pairs = " ".join(f'{key}="{html.escape(value)}"' for key, value in attributes.items())
    return f"<a {pairs}>{html.escape(text)}</a><br>\n"


def _render_page(links: Iterable[str]) -> bytes:
    head = '<head><meta charset="utf-8"><meta name="pypi:repository-version" content="1.0"><title>Index</title></head>'
    return f"<!DOCTYPE html>\n<html>{head}<body>\n{''.join(links)}</body></html>\n".encode()
