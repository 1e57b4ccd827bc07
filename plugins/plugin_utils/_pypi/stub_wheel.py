"""A stub wheel, which has only metadata and represents a package while requirements are resolved."""

import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

from packaging.version import Version


def create_stub_wheel(directory: Path, name: str, version: str, dependencies: Iterable[str] = ()) -> Path:
    stem = f"{re.sub(r'[^A-Za-z0-9]+', '_', name)}-{Version(version)}"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Dist: {line}" for line in dependencies]
    path = directory / f"{stem}-py2.py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:  # a ZipInfo has a fixed date, so the digest is always the same
        archive.writestr(zipfile.ZipInfo(f"{stem}.dist-info/METADATA"), "\n".join(lines) + "\n")
    return path
