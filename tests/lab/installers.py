"""Small shell scripts in place of conda's installers."""

import json
import shlex


def create_package_files(name, version, depends=(), files=None):
    """Return a package's files and its record, by their paths in a prefix."""
    files = files or {f"bin/{name}": f"#!/bin/sh\necho {version}\n"}
    record = {"name": name, "version": version, "build": "0", "depends": depends, "files": list(files)}
    return {**files, f"conda-meta/{name}-{version}-0.json": json.dumps(record)}


def create_installer(path, files):
    """Like Miniforge's, it overwrites files in place."""
    lines = ['mkdir -p "$4" && cd "$4" && mkdir -p bin conda-meta']
    lines += [f"printf %s {shlex.quote(text)} > {name}; chmod +x {name}" for name, text in files.items()]
    path.write_text("\n".join(lines))
    return path
