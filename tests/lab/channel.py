"""Small but real conda channels: .tar.bz2 packages that conda, mamba and micromamba all install."""

import hashlib
import io
import json
import tarfile
from pathlib import Path

# In a file's text, this becomes the environment's path when the package is linked.
PREFIX = "/opt/anaconda1anaconda2anaconda3"


class Channel:
    def __init__(self, directory, subdir="linux-64"):
        self.directory = Path(directory)
        self.subdir = subdir
        self.url = self.directory.as_uri()
        for name in (subdir, "noarch"):
            self._write_index(name)

    def add(self, name, version, depends=(), files=None, subdir=None, build="0", post_link=None, **index):
        """Add a package and return its path.

        `files` maps paths to text or bytes; by default there is one executable, `bin/<name>`, that prints the version.
        `post_link` is a shell script. Further keywords join index.json: constrains, noarch, build_number.
        """
        subdir = subdir or self.subdir
        files = dict(files or {f"bin/{name}": f"#!/bin/sh\necho {version}\n"})
        if post_link:
            files[f"bin/.{name}-post-link.sh"] = post_link
        content = {path: data.encode() if isinstance(data, str) else data for path, data in files.items()}
        identity = {"name": name, "version": version, "build": build, "build_number": 0, "subdir": subdir}
        index = {**identity, "depends": list(depends), **index}
        paths = [_build_path_entry(path, data) for path, data in content.items()]
        content = {
            "info/index.json": json.dumps(index).encode(),
            "info/paths.json": json.dumps({"paths": paths, "paths_version": 1}).encode(),
            "info/files": "".join(f"{path}\n" for path in content).encode(),
            **content,
        }
        package = self.directory / subdir / f"{name}-{version}-{build}.tar.bz2"
        package.parent.mkdir(exist_ok=True)
        with tarfile.open(package, "w:bz2") as archive:
            for path, data in content.items():
                member = tarfile.TarInfo(path)
                member.size, member.mode = len(data), 0o755 if path.startswith("bin/") else 0o644
                archive.addfile(member, io.BytesIO(data))
        return self.include(package, index)

    def include(self, package, index):
        """Copy the file `package` into the channel, and list it with the fields of `index`."""
        data = Path(package).read_bytes()
        listed = self.directory / index["subdir"] / Path(package).name
        listed.parent.mkdir(exist_ok=True)
        listed.write_bytes(data)
        digests = {"md5": hashlib.md5(data).hexdigest(), "sha256": hashlib.sha256(data).hexdigest()}
        self._write_index(index["subdir"], {listed.name: {**index, **digests, "size": len(data)}})
        return listed

    def _write_index(self, subdir, added=None):
        path = self.directory / subdir / "repodata.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        empty = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": {}}
        repodata = json.loads(path.read_text()) if path.exists() else empty
        for name, record in (added or {}).items():
            repodata["packages.conda" if name.endswith(".conda") else "packages"][name] = record
        path.write_text(json.dumps(repodata))


def _build_path_entry(path, data):
    entry = {
        "_path": path,
        "path_type": "hardlink",
        "sha256": hashlib.sha256(data).hexdigest(),
        "size_in_bytes": len(data),
    }
    return entry | ({"prefix_placeholder": PREFIX, "file_mode": "text"} if PREFIX.encode() in data else {})
