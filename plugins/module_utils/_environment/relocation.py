"""Write an environment's prefix into the files that embed it."""

import os
import re
import shlex
from collections.abc import Iterator
from typing import IO

from .._common.errors import ConflictError
from .._common.files import CHUNK_SIZE
from .._common.versions import parse_version

# The placeholder of packages that name no other.
DEFAULT_PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"


def relocate_file(source: IO[bytes], placeholder: str, mode: str, prefix: bytes, name: str) -> Iterator[bytes]:
    """Yield in parts the content of the file `name`, with `prefix` for `placeholder`. `mode` is text or binary."""
    if mode != "binary":
        yield _relocate_text(source.read(), placeholder.encode(), prefix)
        return
    if len(prefix) > len(placeholder):
        raise ConflictError(
            f"Cannot install {name} in {os.fsdecode(prefix)}",
            f"that path has {len(prefix)} bytes, and the file has room for {len(placeholder)}",
            "Choose a shorter `prefix`.",
        )
    while chunk := source.read(CHUNK_SIZE):  # a CUDA library can have gigabytes
        if end := chunk.rfind(b"\0") + 1:  # no C string may span two chunks
            source.seek(end - len(chunk), os.SEEK_CUR)
        yield _relocate_c_strings(chunk[:end] or chunk + source.read(), placeholder.encode(), prefix)


def _relocate_text(data: bytes, placeholder: bytes, prefix: bytes) -> bytes:
    data = data.replace(placeholder, prefix)
    match = re.match(rb"#! *(" + re.escape(prefix) + rb"/\S*) *(.*)", data)
    return _build_shebang(match[1], match[2].strip()) + data[match.end() :] if match else data


def _relocate_c_strings(data: bytes, placeholder: bytes, prefix: bytes) -> bytes:
    """Pad each string that has `placeholder` to its previous length."""
    parts, end = [], 0
    while (start := data.find(placeholder, end)) >= 0:
        parts.append(data[end:start])
        terminator = data.find(b"\0", start)
        end = len(data) if terminator < 0 else terminator
        parts.append(data[start:end].replace(placeholder, prefix).ljust(end - start, b"\0"))
    return b"".join([*parts, data[end:]])


def _build_shebang(executable: bytes, argument: bytes) -> bytes:
    """Return a first line that starts `executable`, even if its path is too long for the kernel or has a space."""
    max_length = 255 if parse_version(os.uname().release) >= parse_version("5.1") else 127
    line = (b"#!" + executable + b" " + argument).rstrip()
    if len(line) <= max_length and b" " not in executable:
        return line
    name = os.path.basename(executable)
    if name.startswith(b"python"):  # to Python, the second line is a string
        quoted = os.fsencode(shlex.quote(os.fsdecode(executable)))
        return b"#!/bin/sh\n'''exec' %s %s \"$0\" \"$@\" #'''" % (quoted, argument)
    line = b"#!/usr/bin/env " + executable  # the kernel passes the rest of the line as one argument
    return line if len(line) <= max_length and not argument else (b"#!/usr/bin/env " + name + b" " + argument).rstrip()
