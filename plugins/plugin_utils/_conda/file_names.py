"""Reject a lock or channel index whose fields would lead out of the directory that they are joined to."""

import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import unquote

from ...module_utils._common.errors import IntegrityError

_FILE_NAME_FIELDS = ("name", "version", "build", "subdir", "fn", "file", "sha256", "md5", "local", "commit")


def validate_file_names(packages: Iterable[Mapping[str, Any]], source: str) -> None:
    """Check conda records or pip lock entries. `source` names their origin in the error message."""
    for package in packages:
        for field, value in package.items():
            if isinstance(value, str) and _is_traversal(field, value):
                raise IntegrityError(
                    f"Invalid {field}={value!r} in {source}",
                    "it would lead out of the directory that it is relative to",
                    f"Correct {source}, or delete the lock to solve again.",
                )
        validate_file_names(package.get("build_requires", []), source)


def _is_traversal(field: str, value: str) -> bool:
    if field == "url":
        path = re.split("[?#]", value)[0]
        return ".." in unquote(path).split("/") or "/" in unquote(value.rpartition("/")[2].partition("?")[0])
    if field == "subdirectory":
        return value.startswith("/") or ".." in value.split("/")
    return field in _FILE_NAME_FIELDS and ("/" in value or value in (".", ".."))
