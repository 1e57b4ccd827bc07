"""Read an environment as it is on disk, to pack it for other hosts or to export it as a lock."""

import json
import os
import stat
from pathlib import Path
from typing import Any, TypedDict

from .._common.cache import ArtifactRef, CachedArtifact
from .._common.errors import ConflictError, ParameterError
from .._common.files import data_digest, write_text
from .._common.ownership import list_mount_points
from .._common.protocol import ModuleCall, Result
from .._common.secrets import strip_credentials
from .activation import run_activated
from .inspection import list_packages
from .packing import Packing
from .prefix import HOOK_NAME, Prefix, expand_prefix
from .schema import InstalledRecord, PipPackage
from .snapshot import scan_tree

_PACK_SCRIPT = """
import json, sys, conda_pack
params = json.load(open(sys.argv[1]))
files = [conda_pack.File(**file) for file in params["files"]]
conda_pack.CondaEnv(params["prefix"], files).pack(sys.argv[2], dest_prefix=params["target"], n_threads=-1)
"""


class ExportedPipPackage(PipPackage):
    direct_url: dict[str, Any]  # its direct_url.json, or {} if it came from an index


class ExportedPackages(TypedDict):
    records: list[InstalledRecord]
    pip: dict[str, ExportedPipPackage]


class SourceInspection(TypedDict):
    prefix: str
    content_digest: str
    cache_directory: str
    mount_points: list[str]
    external_editables: list[str]  # the URLs of editable packages whose source is outside the prefix


class PackParams(TypedDict):
    prefix: str
    target: str
    conda_pack_prefix: str


class PackedEnvironment(TypedDict):
    archive: CachedArtifact
    unrelocated: list[str]  # data files that still contain the old prefix


def export_packages(call: ModuleCall[str]) -> ExportedPackages:
    """List the packages of the environment whose prefix is `call.params`."""
    prefix = _open_environment(call.params)
    packages = list_packages(prefix)
    pip: dict[str, ExportedPipPackage] = {
        name: {**package, "direct_url": _read_direct_url(prefix, package["path"])}
        for name, package in packages["pip"].items()
    }
    return {"records": packages["records"], "pip": pip}


def inspect_source(call: ModuleCall[str]) -> SourceInspection:
    """Inspect the environment to capture, whose prefix is `call.params`."""
    prefix = _open_environment(call.params)
    direct_urls = [_read_direct_url(prefix, path) for path in prefix.list_metadata_paths()]
    editables = [direct_url["url"] for direct_url in direct_urls if direct_url.get("dir_info", {}).get("editable")]
    inside = (f"{prefix.path.as_uri()}/", f"{prefix.public_path.as_uri()}/")
    return {
        "prefix": str(prefix.public_path),
        "content_digest": compute_content_digest(prefix),
        "cache_directory": str(call.cache.root),
        "mount_points": list(map(str, list_mount_points(prefix.path))),
        "external_editables": [url for url in editables if not url.startswith(inside)],
    }


def pack_environment(call: ModuleCall[PackParams]) -> PackedEnvironment:
    prefix, target = _open_environment(call.params["prefix"]), call.params["target"]
    conda_pack = Prefix(Path(call.params["conda_pack_prefix"]))
    with call.cache.create_temp_directory("capture") as temp_directory:
        packing = Packing(prefix, target, temp_directory)
        params_file, archive = temp_directory / "params.json", temp_directory / "clone.tar.gz"
        files = packing.list_files(_scan_captured_files(prefix))
        write_text(params_file, json.dumps({"prefix": str(prefix.path), "target": target, "files": files}))
        argv = [conda_pack.path / "bin/python", "-c", _PACK_SCRIPT, params_file, archive]
        run_activated(conda_pack, argv, {"TMPDIR": str(temp_directory)}, cwd="/", timeout=4 * 3600).check(
            f"Cannot pack {prefix.path}", "Check that every file can be read, and the free space in stack_cache_dir."
        )
        archive.chmod(0o600)  # it contains the environment's private files
        return {"archive": call.cache.add(archive), "unrelocated": packing.unrelocated}


def evict_archive(call: ModuleCall[ArtifactRef]) -> Result:
    call.cache.evict(call.params)
    return {}


def compute_content_digest(prefix: Prefix) -> str:
    """Return a digest that changes with any file except bytecode caches, and with a private directory's mode."""
    metadata = {
        name: [status.st_mode] + [status.st_size, status.st_mtime_ns] * (not stat.S_ISDIR(status.st_mode))
        for name, status in _scan_captured_files(prefix).items()
        if "__pycache__" not in name and not (stat.S_ISDIR(status.st_mode) and status.st_mode & 0o055 == 0o055)
    }
    return data_digest(metadata)


def _open_environment(path: str) -> Prefix:
    prefix = expand_prefix(path)
    if prefix.has_journal():
        reason = "a change to it is running or was interrupted"
        raise ConflictError(f"Cannot read {prefix.path}", reason, "Run site.yml, then try again.")
    if not prefix.list_dists():
        raise ParameterError("prefix", str(prefix.path), "a conda environment", "Check the path on the host.")
    return prefix


def _scan_captured_files(prefix: Prefix) -> dict[str, os.stat_result]:
    """Omit special files, and this collection's metadata files, which are valid only on this host."""
    return {
        name: status
        for name, status in scan_tree(prefix.path).items()
        if stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
        and not name.startswith("conda-meta/gpufleet-")
        and HOOK_NAME not in name
    }


def _read_direct_url(prefix: Prefix, metadata_path: str) -> dict[str, Any]:
    path = prefix.path / metadata_path / "direct_url.json"
    direct_url = json.loads(path.read_bytes()) if path.exists() else {}
    return dict(direct_url, url=strip_credentials(direct_url["url"])) if direct_url else {}
