"""The checks that a file must pass before it enters the store."""

import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...module_utils._common.errors import IntegrityError, StackError
from ...module_utils._common.files import file_digest

Validator = Callable[[Path], None]

_ZIP_NAME = re.compile(r"\.(conda|jar|whl|zip)$")
_ARCHIVE_NAME = re.compile(r"\.(bz2|deb|gz|rpm|tar|tbz2?|tgz|txz|xz|zst)$")
_CHECKSUM_NAME = re.compile(r"sha256(\.txt)?$")
_HTML_NAME = re.compile(r"\.x?html?$")

# gzip, bzip2, xz, Zstandard, zip, deb, rpm and tar. Tools detect the format, so any of them is accepted.
_ARCHIVE_HEADER = re.compile(rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|PK|!<arch>|\xed\xab\xee\xdb|.{257}ustar", re.S)
_HTML_HEADER = re.compile(rb"(\xef\xbb\xbf)?\s*(<[!?][^>]*>\s*)*<(!doctype html|html|head|body)\b", re.I)


@dataclass(frozen=True)
class ExpectedFile:
    """`source` is the URL or path that the file comes from. `digest` is "" if there is no checksum."""

    source: str
    name: str
    algorithm: str
    digest: str
    validator: Validator | None

    def validate(self, path: Path) -> None:
        if self.digest and (actual := file_digest(path, self.algorithm)) != self.digest:
            raise IntegrityError(
                f"Rejected {self.source}",
                f"its {self.algorithm} is {actual}, expected {self.digest}",
                "Check the checksum, and that the mirror or file is complete and unaltered.",
            )
        if self.validator:
            self.validator(path)
        is_remote = "://" in self.source and not self.source.startswith("file:")
        if is_remote and not self.digest and (problem := _find_problem(path, self.name.lower())):
            next_step = "Check the URL, and whether a proxy or the server requires credentials. Or give a checksum."
            raise IntegrityError(f"Rejected {self.source}", problem, next_step)

    def accepts_stored(self, path: Path) -> bool:
        """Validate a stored file that has no checksum, since an earlier release may have stored an invalid one."""
        try:
            if not self.digest:
                self.validate(path)
        except StackError:
            return False
        return True


def _find_problem(path: Path, name: str) -> str | None:
    """Return why `path` is not the type of file that `name` implies. This runs on each use, so it reads little."""
    with path.open("rb") as stream:
        header = stream.read(4096)
    if not header:
        return "it is empty"
    if _HTML_HEADER.match(header) and not _HTML_NAME.search(name):
        return "it is a web page"
    if _ZIP_NAME.search(name) and not zipfile.is_zipfile(path):
        return "it is not a complete zip archive"
    if _ARCHIVE_NAME.search(name) and not _ARCHIVE_HEADER.match(header):
        return "it is not an archive or a package"
    if _CHECKSUM_NAME.search(name) and not re.search(rb"[0-9a-fA-F]{64}", header):
        return "it contains no SHA-256"
    return None
