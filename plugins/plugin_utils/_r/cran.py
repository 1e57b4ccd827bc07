"""R source packages from a CRAN mirror. Each is fetched once, and each choice of version is stored for later hosts."""

import difflib
import gzip
import itertools
import posixpath
import re
import tarfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ...module_utils._common.cache import ArtifactRef
from ...module_utils._common.errors import ConflictError, FetchError, InputError, ParameterError, StackError
from ...module_utils._common.versions import parse_version as parse_numbers
from ...module_utils._r.description import Description, Requirement, get_description_values, parse_fields, parse_version
from .._lock.fleet_lock import Entry, FleetLock
from .._store.namespaces import Namespace
from .._store.store import ArtifactStore

# Where a mirror keeps an earlier version: as CRAN, as Artifactory, or beside the current one.
_ARCHIVE_DIRECTORIES = ("Archive/{name}", "Archive/{name}/{version}", "")
_MAX_SPELLING_COUNT = 16


@dataclass(frozen=True)
class SourcePackage(Description):
    file: ArtifactRef


def parse_pins(specs: list[str]) -> dict[str, str | None]:
    """Return the pinned version of each package, or None. A pin wins over a repetition of the name without one."""
    pins: dict[str, str | None] = {}
    for spec in specs:
        match = re.fullmatch(r"([A-Za-z][A-Za-z0-9.]*)(?: *==? *([0-9]+(?:[.-][0-9]+)+))?", str(spec).strip())
        if not match:
            raise ParameterError("packages", spec, "an R package as name or name=version", "Correct that item.")
        name, version = match.groups()
        earlier = pins.get(name)
        if earlier and version and parse_version(earlier) != parse_version(version):
            raise ConflictError(
                f"Conflicting pins for the R package {name}",
                f"both {name}={earlier} and {name}={version} are listed",
                "Remove one of them.",
            )
        pins[name] = earlier or version
    return pins


def list_choice_entries(fleet_lock: FleetLock, name: str, r_version: str) -> list[Entry]:
    """Return the entries for the version of the package `name`: that of all hosts, then that for `r_version`."""
    keys = {name: name, f"{name} (R {r_version})": [name, r_version]}
    return [fleet_lock.build_entry("cran", label, Namespace.CRAN_CHOICES, key, False) for label, key in keys.items()]


class Cran:
    def __init__(self, store: ArtifactStore) -> None:
        self._store = store

    def fetch_package(self, name: str, version: str) -> SourcePackage:
        def create_record() -> dict[str, Any]:
            package = self._read_package(name, self._download(name, version))
            # Only `file` is read here. Format 1 requires the other keys.
            needs = {item.name: item.version for item in package.runtime_requirements + package.link_requirements}
            return {"name": name, "version": package.version, "file": package.file, "needs": needs}

        record = self._store.get_or_create(Namespace.CRAN_PACKAGES, [name, parse_numbers(version)], create_record)
        return self._read_package(name, record["file"])

    def choose_package(self, requirement: Requirement, r_version: str, fleet_lock: FleetLock) -> SourcePackage:
        """Return the version of the fleet lock if it meets `requirement`, else the mirror's current one.

        Hosts whose R does not support the stored choice share a second one. An empty `r_version` supports any.
        """

        def choose_current() -> dict[str, str]:
            return {"version": self._get_current_version(requirement, r_version)}

        for entry in list_choice_entries(fleet_lock, requirement.name, r_version):
            version = fleet_lock.resolve(entry, choose_current)["version"]
            if not requirement.accepts(version):
                version = fleet_lock.resolve(entry | {"is_refresh": True}, choose_current)["version"]
            if not requirement.accepts(version):
                raise ConflictError(
                    f"Cannot get the R package {requirement}",
                    f"the fleet lock has version {version}",
                    f"Pin a suitable version of {requirement.name}, or run again with -e stack_lock_update=true.",
                )
            package = self.fetch_package(requirement.name, version)
            if not r_version or package.supports_r(r_version):
                break
        return package

    def _read_package(self, name: str, file: ArtifactRef) -> SourcePackage:
        return SourcePackage(*get_description_values(_read_description(self._store.path(file), name)), file)

    def _get_current_version(self, requirement: Requirement, r_version: str) -> str:
        """Like `available.packages`, prefer the highest version that supports `r_version`."""
        name = requirement.name
        if name not in self._index:
            close = difflib.get_close_matches(name, self._index, n=1)
            raise InputError(
                f"Cannot find the R package {name}",
                f"the index of {self._get_url('')} does not list it",
                f"Check its name{f' ({close[0]}?)' if close else ''}. An archived package needs name=version.",
            )

        def rank_record(record: dict[str, str]) -> tuple[bool, tuple[int, ...]]:
            description = Description(*get_description_values(record))
            # A record with a Path is a copy for a particular R.
            is_supported = description.supports_r(r_version) if r_version else "Path" not in record
            return is_supported, parse_version(description.version)

        version = max(self._index[name], key=rank_record)["Version"]
        if not requirement.accepts(version):
            raise ConflictError(
                f"Cannot get the R package {requirement}",
                f"the mirror's current version is {version}",
                f"Pin a suitable version of {name}, or point the key 'cran' in stack_mirrors at another mirror.",
            )
        return version

    def _download(self, name: str, version: str) -> ArtifactRef:
        def validate_tarball(path: Path) -> None:
            fields = _read_description(path, name, read_all=True)
            if (fields.get("Package"), parse_version(fields.get("Version", ""))) != (name, parse_version(version)):
                raise FetchError("Invalid file", f"it is not the R package {name} {version}", "", missing=True)

        reasons = []
        for path, checksum in self._list_locations(name, version):
            try:
                return self._store.fetch(self._get_url(path), checksum, validate_tarball)
            except StackError as error:
                if not error.details.get("missing"):
                    raise
                reasons.append(f"\n  {self._get_url(path)}: {error.reason}")
        raise InputError(
            f"Cannot find the R package {name} {version}",
            f"none of {len(reasons)} URLs has it, such as" + "".join(reasons[: len(_ARCHIVE_DIRECTORIES)]),
            "Check the version and the key 'cran' in stack_mirrors, or pin a version that the mirror has.",
            missing=True,
        )

    def _list_locations(self, name: str, version: str) -> Iterator[tuple[str, str | None]]:
        """Yield each path under src/contrib that may hold the tarball, with its checksum if the index has one."""
        checksum = None
        for record in self._index.get(name, ()):
            if parse_version(record["Version"]) == parse_version(version):
                version, checksum = record["Version"], record.get("MD5sum")
                yield posixpath.join(record.get("Path", ""), record.get("File", f"{name}_{version}.tar.gz")), checksum
        for spelling in _list_spellings(version):
            for directory in _ARCHIVE_DIRECTORIES:
                path = posixpath.join(directory.format(name=name, version=spelling), f"{name}_{spelling}.tar.gz")
                yield path, checksum

    @cached_property
    def _index(self) -> dict[str, list[dict[str, str]]]:
        try:
            return self._download_index("PACKAGES.gz")
        except StackError:
            return self._download_index("PACKAGES")

    def _download_index(self, filename: str) -> dict[str, list[dict[str, str]]]:
        with self._store.create_temp_directory() as temp_directory:
            self._store.download(self._get_url(filename), temp_directory / filename)
            content = (temp_directory / filename).read_bytes()
        try:
            records = re.split(rb"\n\s*\n", gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content)
        except (OSError, EOFError, zlib.error):
            records = []
        index = defaultdict(list)
        for record in map(parse_fields, records):
            if {"Package", "Version"} <= record.keys():
                index[record["Package"]].append(record)
        if content and not index:
            raise FetchError(
                f"Invalid index {self._get_url(filename)}",
                "it lists no R package",
                "Check the key 'cran' in stack_mirrors.",
            )
        return index

    def _get_url(self, path: str) -> str:
        return self._store.mirrors.get_url("cran", f"src/contrib/{path}")


def _list_spellings(version: str) -> list[str]:
    """Return `version`, then the spellings that R considers equal: with other separators, or one zero more or less."""
    numbers = re.split("[.-]", version)
    shorter = [numbers[:-1]] if len(numbers) > 2 and not int(numbers[-1]) else []
    spellings = (
        "".join(itertools.chain.from_iterable(zip(("", *separators), parts)))
        for parts in (numbers, *shorter, [*numbers, "0"])
        for separators in itertools.product(".-", repeat=len(parts) - 1)
    )
    return list(dict.fromkeys([version, *itertools.islice(spellings, _MAX_SPELLING_COUNT)]))


def _read_description(tarball: Path, name: str, read_all: bool = False) -> dict[str, str]:
    """Return the DESCRIPTION of the package `name`, or {} if `tarball` has none. `read_all` detects truncation."""
    try:
        with tarfile.open(tarball) as archive:
            for member in archive.getmembers() if read_all else archive:
                if posixpath.normpath(member.name) == f"{name}/DESCRIPTION" and (stream := archive.extractfile(member)):
                    return parse_fields(stream.read())
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile):
        pass
    return {}
