"""A CRAN mirror of small but real R source packages."""

import gzip
import hashlib
import io
import tarfile
from pathlib import Path


def build_tarball(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(data), 0o755 if data.startswith(b"#!") else 0o644
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def build_r_package(name, version, files=None, **fields):
    """Return a source tarball whose DESCRIPTION has `fields`."""
    description = "".join(f"{key}: {value}\n" for key, value in {"Package": name, "Version": version, **fields}.items())
    content = {"DESCRIPTION": description, "NAMESPACE": "", **(files or {})}
    return build_tarball({f"{name}/{path}": data for path, data in content.items()})


class CranMirror:
    def __init__(self, root):
        self.url = Path(root).as_uri()
        self.contrib = Path(root) / "src/contrib"
        self._records = {}

    def add(self, name, version, files=None, path="", **fields):
        """Publish a package in src/contrib/`path`. As on CRAN, its earlier version there moves to the archive."""
        directory, archive = self.contrib / path, self.contrib / "Archive" / name
        archive.mkdir(parents=True, exist_ok=True)
        directory.mkdir(exist_ok=True)
        for old in directory.glob(f"{name}_*"):
            old.rename(archive / old.name)
        data = build_r_package(name, version, files, **fields)
        (directory / f"{name}_{version}.tar.gz").write_bytes(data)
        record = {"Package": name, "Version": version, **fields, "MD5sum": hashlib.md5(data).hexdigest(), "Path": path}
        self._records[name, path] = "".join(f"{key}: {value}\n" for key, value in record.items() if value)
        index = "\n".join(self._records.values()).encode()
        (self.contrib / "PACKAGES").write_bytes(index)
        (self.contrib / "PACKAGES.gz").write_bytes(gzip.compress(index))
