"""Fetch conda package archives into the store, and read their metadata."""

import asyncio
import contextlib
import json
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import cast
from urllib.parse import unquote

from rattler import PackageName, PathsJson, RepoDataRecord
from rattler.exceptions import ExtractError
from rattler.package_streaming import PackageArchive

from ...module_utils._common.cache import ArtifactRef, format_blob_key
from ...module_utils._common.errors import ParameterError
from ...module_utils._common.secrets import build_cache_key, strip_credentials
from ...module_utils._environment.prefix import parse_python_distributions
from ...module_utils._environment.schema import CondaRecord, InstalledRecord
from .._store.namespaces import Namespace
from .._store.store import ArtifactStore
from . import records
from .channels import Channels
from .file_names import validate_file_names
from .target import Target


class Archives:
    def __init__(self, store: ArtifactStore, channels: Channels, thread_count: int = 8) -> None:
        self._store, self._channels, self._thread_count = store, channels, thread_count

    def fetch(self, packages: Sequence[CondaRecord], cached_blobs: Collection[str] = ()) -> list[ArtifactRef]:
        """Return a blob for each of `packages`. Those in the host's `cached_blobs` are not downloaded."""

        def find_cached(record: CondaRecord) -> ArtifactRef | None:
            blob = ArtifactRef(sha256=record.get("sha256", ""), name=unquote(record["url"].rpartition("/")[2]))
            return blob if format_blob_key(blob) in cached_blobs else None

        def fetch_package(record: CondaRecord) -> ArtifactRef:
            url = self._channels.get_download_url(record["url"])
            return self._store.fetch(url, record.get("sha256") or record.get("md5"))

        validate_file_names(packages, "the lock or the channel's index")
        checksums = {record["url"]: record.get("sha256") for record in packages if not find_cached(record)}
        with self._store.track_downloads(checksums), ThreadPoolExecutor(self._thread_count) as pool:
            return list(pool.map(lambda record: find_cached(record) or fetch_package(record), packages))

    def read_explicit(self, lines: Sequence[str], target: Target) -> list[CondaRecord]:
        """Return the package record for each of the `lines` of an explicit lock."""
        listed = []
        for url, _separator, checksum in (line.partition("#") for line in lines):
            subdir = url.split("/")[-2]
            if subdir.startswith(("linux-", "osx-", "win-")) and subdir != target.subdir:
                raise ParameterError("explicit lock subdir", subdir, target.subdir, "Use one lock for each platform.")
            if not url.endswith(records.ARCHIVE_SUFFIXES):
                raise ParameterError("explicit lock URL", url, "a .conda or .tar.bz2 file", "Correct that line.")
            listed.append(CondaRecord(name="", version="", build="", url=strip_credentials(url), md5=checksum))
        packages = []
        for line, blob in zip(listed, self.fetch(listed)):
            with _link_with_name(self._store, blob) as path:
                record = records.from_rattler(asyncio.run(RepoDataRecord.from_package_archive(path)))
            packages.append(record | {"url": line["url"], "fn": blob["name"]})
        return packages

    def list_distributions(self, packages: Sequence[CondaRecord]) -> dict[str, str]:
        """Return the version of each Python distribution inside `packages`, by the name that pip sees."""

        def read_distributions(blob: ArtifactRef) -> dict[str, dict[str, str]]:
            return {"found": parse_python_distributions(self._read_paths(blob))}

        versions: dict[str, str] = {}
        for record in packages:
            versions |= cast(InstalledRecord, record).get("provides", {})
        for blob in self.fetch([record for record in packages if "provides" not in record and _uses_python(record)]):
            create = partial(read_distributions, blob)
            versions |= self._store.get_or_create(Namespace.PROVIDED_DISTRIBUTIONS, blob["sha256"], create)["found"]
        return versions

    def list_paths(self, packages: Sequence[CondaRecord]) -> list[str]:
        """Return the files that linking `packages` creates, entry points included."""

        def read_listing(blob: ArtifactRef) -> dict[str, list[str]]:
            paths = self._read_paths(blob)
            if any(path.startswith("site-packages/") for path in paths):  # a noarch Python package
                noarch = json.loads(read_package_member(self._store, blob, "info/link.json") or "{}").get("noarch", {})
                paths += [f"bin/{line.partition('=')[0].strip()}" for line in noarch.get("entry_points") or []]
            return {"paths": paths}

        listings = (
            self._store.get_or_create(Namespace.ARCHIVE_PATHS, blob["sha256"], partial(read_listing, blob))
            for blob in self.fetch(packages)
        )
        return [path for listing in listings for path in listing["paths"]]

    def fetch_micromamba(
        self, urls: Sequence[str], target: Target, ignore_cached_miss: bool = False
    ) -> ArtifactRef | None:
        """Return the newest micromamba executable of the channels `urls`."""

        def find_executable() -> dict[str, ArtifactRef | None]:
            for index in self._channels.load_indexes(urls, target.subdir):
                for candidate in sorted(index.load_records(PackageName("micromamba")), reverse=True):
                    record = records.from_rattler(candidate)
                    virtual_specs = [spec for spec in record["depends"] if spec.startswith("__")]
                    if records.find_closure(virtual_specs, [], [], target) is not None:
                        with self._store.create_temp_directory() as temp_directory:
                            path = temp_directory / "micromamba"
                            path.write_bytes(
                                read_package_member(self._store, self.fetch([record])[0], "bin/micromamba")
                            )
                            return {"program": self._store.add(path)}
            return {"program": None}

        key = build_cache_key([list(urls), target.subdir, target.glibc])
        return self._store.get_or_create(
            Namespace.MICROMAMBA, key, find_executable, lambda value: bool(value["program"]) or not ignore_cached_miss
        )["program"]

    def _read_paths(self, package: ArtifactRef) -> list[str]:
        try:
            with _link_with_name(self._store, package) as path:
                entries = PathsJson.from_package_archive(path).paths
        except ExtractError:  # packages from before 2017 have no paths.json
            return read_package_member(self._store, package, "info/files").decode().splitlines()
        return [str(entry.relative_path) for entry in entries if not entry.path_type.directory]


def read_package_member(store: ArtifactStore, package: ArtifactRef, name: str) -> bytes:
    """Return the content of the file `name` in `package`, which is empty if there is no such file."""

    async def read_file(path: Path) -> bytes | None:
        return await (await PackageArchive.from_path(path)).read_file(name)

    with _link_with_name(store, package) as path:
        return asyncio.run(read_file(path)) or b""


@contextlib.contextmanager
def _link_with_name(store: ArtifactStore, blob: ArtifactRef) -> Iterator[Path]:
    """Yield a symlink to `blob` under its file name, from which rattler detects the archive format."""
    with store.create_temp_directory() as temp_directory:
        (temp_directory / blob["name"]).symlink_to(store.path(blob))
        yield temp_directory / blob["name"]


def _uses_python(record: CondaRecord) -> bool:
    return "python" in map(records.get_spec_name, record.get("depends", []))
