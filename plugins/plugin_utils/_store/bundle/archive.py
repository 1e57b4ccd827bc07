"""The bundle's format: a plain tar file that starts with a manifest of every other member's SHA-256."""

import contextlib
import io
import json
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NotRequired, TypedDict

from ....module_utils._common.cache import ArtifactRef
from ....module_utils._common.errors import InputError, IntegrityError
from ..._planner.recorded import RecordedPlan, is_valid_record, list_first_release_records
from ..namespaces import Namespace

FORMAT = 1
DELTA_FORMAT = 2  # a release that reads only FORMAT would take a delta for a complete bundle
MANIFEST = "manifest.json"
MAX_MANIFEST_BYTES = 256 << 20
RECREATE_ADVICE = "Copy the bundle again, or make a new one with bundle.yml."
_MEMBER_NAME = re.compile(
    r"store/(blobs/[0-9a-f]{64}|refs/[\w-]+/[0-9a-f]{64}\.json|locks/[\w.+-]+\.json)|controller(/(?!\.\.(/|$))[^/]+)+"
)


class Entry(ArtifactRef):
    size: int
    private: NotRequired[bool]
    modified_ns: NotRequired[int]  # of a lock or a reference; release 0.1.0 did not write it


class Base(TypedDict):
    """An earlier bundle, and those of its members that a delta needs and omits."""

    name: str
    files: dict[str, Entry]


class Manifest(TypedDict):
    format: int
    name: NotRequired[str]  # the file name under which it was written; release 0.1.0 did not write it
    hosts: list[str]
    files: dict[str, Entry]  # by the member's name
    plans: NotRequired[list[RecordedPlan]]  # release 0.1.0 did not write it
    bases: NotRequired[list[Base]]  # of a delta, oldest first


def is_blob(member: str) -> bool:
    return member.startswith("store/blobs/")


def get_mode(entry: Entry) -> int:
    return 0o600 if entry.get("private") else 0o644


def read_manifest(bundle: Path) -> Manifest:
    with open_bundle(bundle) as stream:
        return parse_head(read_head(stream), bundle)


def open_bundle(bundle: Path) -> IO[bytes]:
    try:
        return bundle.open("rb")
    except OSError as error:
        reason = "there is no such file" if isinstance(error, FileNotFoundError) else str(error.strerror)
        raise InputError(f"Cannot read the bundle {bundle}", reason, "Check stack_bundle.") from error


def read_head(stream: IO[bytes]) -> bytes:
    """Read a bundle up to the end of its manifest. The result is empty if `stream` does not start with one."""
    length = 0
    with contextlib.suppress(tarfile.TarError), tarfile.open(fileobj=stream, mode="r:") as archive:
        if (first := archive.next()) and first.name == MANIFEST and first.size <= MAX_MANIFEST_BYTES:
            length = first.offset_data + first.size
    stream.seek(0)
    return stream.read(length)


def parse_head(head: bytes, bundle: Path) -> Manifest:
    content = b""
    with contextlib.suppress(tarfile.TarError), tarfile.open(fileobj=io.BytesIO(head), mode="r:") as archive:
        if (first := archive.next()) and first.isfile():
            content = head[first.offset_data :]
    return parse_manifest(content, f"Cannot read the bundle {bundle}")


def parse_manifest(content: bytes, summary: str) -> Manifest:
    """Validate the JSON `content`. `summary` starts the message of an error."""
    try:
        manifest: Manifest = json.loads(content)
        version = int(manifest["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise IntegrityError(summary, f"it has no manifest ({error})", RECREATE_ADVICE) from error
    if version > DELTA_FORMAT:
        raise IntegrityError(summary, f"it has format {version}", "Upgrade gpufleet.stack.")
    if not isinstance(manifest.get("files"), dict):
        raise IntegrityError(summary, f"its {MANIFEST} has no mapping `files`", RECREATE_ADVICE)
    for name, entry in manifest["files"].items():
        if not _is_valid_entry(name, entry):
            raise IntegrityError(summary, f"its {MANIFEST} has an invalid entry for {name!r}", RECREATE_ADVICE)
    if not isinstance(plans := manifest.get("plans", []), list) or not all(map(is_valid_record, plans)):
        raise IntegrityError(summary, f"its {MANIFEST} has an invalid list `plans`", RECREATE_ADVICE)
    if not isinstance(bases := manifest.get("bases", []), list) or not all(map(_is_valid_base, bases)):
        raise IntegrityError(summary, f"its {MANIFEST} has an invalid list `bases`", RECREATE_ADVICE)
    return manifest


def list_recorded_plans(manifest: Manifest) -> list[RecordedPlan]:
    if "plans" in manifest:
        return manifest["plans"]
    return list_first_release_records([entry["name"] for entry in manifest["files"].values()])


def list_entries(manifest: Manifest) -> dict[str, Entry]:
    """Return all that the bundle needs, by member name: its own members, and those of its bases."""
    inherited = {name: entry for base in manifest.get("bases", ()) for name, entry in base["files"].items()}
    return inherited | manifest["files"]


def read_members(bundle: Path) -> Iterator[tuple[str, Any]]:
    """Yield the name and a binary stream of each regular file, up to the point where `bundle` is truncated."""
    with contextlib.suppress(tarfile.TarError), tarfile.open(bundle, "r:") as archive:
        yield from ((member.name, archive.extractfile(member)) for member in archive if member.isfile())


def _is_valid_base(base: Any) -> bool:
    match base:
        case {"name": str(), "files": dict() as files}:
            return all(_is_valid_entry(name, entry) for name, entry in files.items())
    return False


def _is_valid_entry(name: str, entry: Any) -> bool:
    match entry:
        case {"sha256": str() as sha256, "name": str(), "size": int()} if isinstance(entry.get("modified_ns", 0), int):
            if name.startswith(f"store/refs/{Namespace.VERIFIED_BUNDLES}/"):  # it would vouch for another bundle
                return False
            return bool(_MEMBER_NAME.fullmatch(name)) and (not is_blob(name) or name == f"store/blobs/{sha256}")
    return False
