"""The records from which conda and pip learn what is installed. They are sorted, so generations can share them."""

import base64
import csv
import io
import json
import os
import time
from collections.abc import Sequence
from typing import Any

from .linker import LinkedTree
from .prefix import HISTORY_COMMAND, format_dist
from .schema import CondaRecord
from .stamps import get_stamp_size
from .tree import Tree


def format_conda_record(record: CondaRecord, tree: Tree, linked: LinkedTree, bytecode: Sequence[str]) -> str:
    manifest, paths = tree.manifest, []
    for name, tree_path in sorted(linked.tree_paths.items()):
        item: dict[str, Any] = {"_path": name, "path_type": "hardlink"}
        if digest := manifest.digests.get(tree_path):
            item.update(sha256=digest, sha256_in_prefix=linked.relocated_digests.get(name, digest))
        elif (tree.path / tree_path).is_symlink():
            item["path_type"] = "softlink"
        if tree_path in manifest.placeholders:
            item["prefix_placeholder"], item["file_mode"] = manifest.placeholders[tree_path]
        paths.append({**item, "size_in_bytes": get_stamp_size(linked.stamps.get(name) or 0)})
    paths += [{"_path": name, "path_type": "pyc_file"} for name in sorted(bytecode)]
    url = record.get("url", "")
    document = {
        "build_number": 0,
        "depends": [],
        "fn": url.rpartition("/")[2],
        **{key: value for key, value in record.items() if key != "noarch"},
        **({"noarch": "python" if manifest.is_python else "generic"} if manifest.noarch else {}),
        "channel": url.rsplit("/", 2)[0],
        "files": [item["_path"] for item in paths],
        "paths_data": {"paths_version": 1, "paths": paths},
    }
    # One item a line, but with `indent`, Python's encoder is ten times slower.
    return json.dumps(document, separators=(",\n", ": "))


def format_pip_record(metadata_path: str, tree: Tree, linked: LinkedTree) -> str:
    """Return the RECORD of the distribution at `metadata_path`. pip and uv find its bytecode themselves."""
    site_packages, stream = f"{os.path.dirname(metadata_path)}/", io.StringIO()
    parent = "../" * site_packages.count("/")
    writer = csv.writer(stream, lineterminator="\n")
    for name, tree_path in sorted(linked.tree_paths.items()):
        digest = bytes.fromhex(linked.relocated_digests.get(name) or tree.manifest.digests[tree_path])
        path = name[len(site_packages) :] if name.startswith(site_packages) else parent + name
        size = get_stamp_size(linked.stamps.get(name) or 0)
        writer.writerow([path, "sha256=" + base64.urlsafe_b64encode(digest).decode().rstrip("="), size])
    writer.writerow([f"{os.path.basename(metadata_path)}/RECORD", "", ""])
    return stream.getvalue()


def format_revision(
    removed: Sequence[CondaRecord], added: Sequence[CondaRecord], specs: Sequence[str], dropped: list[str]
) -> str:
    """Return an entry of conda-meta/history, so that `conda list --revisions` and `--from-history` stay right."""

    def format_line(sign: str, record: CondaRecord) -> str:
        return f"{sign}{record.get('url', '').rpartition('/')[0] or '<unknown>'}::{format_dist(record)}"

    lines = [time.strftime("==> %Y-%m-%d %H:%M:%S <=="), HISTORY_COMMAND]
    lines += [format_line("-", record) for record in removed] + [format_line("+", record) for record in added]
    lines += [f"# {verb} specs: {list(names)!r}" for verb, names in (("remove", dropped), ("update", specs)) if names]
    return "\n".join(lines) + "\n"
