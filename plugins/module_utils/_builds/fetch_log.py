"""Read Bazel's log of what its repository rules did, for the fetches that its repository cache cannot repeat.

The log is a sequence of WorkspaceEvent messages, as in Bazel's workspace_log.proto. Hosts have no protobuf library.
"""

import collections
import io
import re
from pathlib import Path
from typing import IO

_CONTEXT, _EXECUTE, _ARGUMENTS = 2, 3, 2
# For the events `download` and `download_and_extract`, the fields `sha256` and `integrity`.
_CHECKSUMS = {4: {3, 5}, 5: {3, 6}}
_FETCH_COMMAND = re.compile(
    r"\b(git|hg)\b.* (clone|fetch)\b|\bpip[\d.]*\b.* (install|download|wheel)\b|(^|[\s/])(curl|wget) "
    r"|wheel_installer|extract_(single_)?wheel|piptool",  # how rules_python calls pip
    re.DOTALL,
)


def list_uncached_fetchers(log: Path) -> set[str]:
    """Return the rules, such as `repository @foo`, that ran a download command or downloaded without a checksum."""
    fetchers = set()
    with log.open("rb") as stream:
        while stream.peek(1):
            event = _parse_fields(stream.read(_read_varint(stream)))
            if _is_uncached_fetch(event):
                fetchers.add(b"".join(event[_CONTEXT]).decode())
    return fetchers


def _is_uncached_fetch(event: dict[int, list[bytes]]) -> bool:
    commands = (b" ".join(_parse_fields(message)[_ARGUMENTS]).decode(errors="replace") for message in event[_EXECUTE])
    checksums = (_parse_fields(message).keys() & sums for kind, sums in _CHECKSUMS.items() for message in event[kind])
    return any(map(_FETCH_COMMAND.search, commands)) or not all(checksums)


def _parse_fields(message: bytes) -> dict[int, list[bytes]]:
    """Return the strings and messages by field number. All other fields are varints, and are skipped."""
    stream, fields = io.BytesIO(message), collections.defaultdict(list)
    while stream.tell() < len(message):
        (field, wire_type), value = divmod(_read_varint(stream), 8), _read_varint(stream)
        if wire_type == 2:
            fields[field].append(stream.read(value))
    return fields


def _read_varint(stream: IO[bytes]) -> int:
    byte = int.from_bytes(stream.read(1), "little")
    return byte if byte < 128 else byte - 128 + 128 * _read_varint(stream)
