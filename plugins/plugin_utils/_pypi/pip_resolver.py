"""Resolve pip requirements to lock entries, for the host's Python and on top of what conda provides."""

import json
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from ...module_utils._common.errors import ConflictError
from ...module_utils._common.process import run
from ...module_utils._common.secrets import strip_credentials
from ...module_utils._environment.schema import Entry
from .._builds.project import Project
from .._executor import progress
from .._fetch.source_directory import SourceDirectory
from .._lock.lock_file import is_named_in
from .._store.store import ArtifactStore, get_file_name
from .assumptions import MetadataAssumptions, is_confirmed_by
from .compiler import Compiler, Package, get_url, is_on_pypi, list_files
from .hashes import Hashes, RequiredHashes, validate_hashes
from .interpreter import Interpreter
from .locked_packages import list_locked_entries
from .pip_options import PipOptions
from .pip_request import PipRequest
from .pip_sources import PipSources
from .remote_includes import list_hashed_lines
from .static_backend import UNKNOWN_VERSION, Assumption
from .version_selector import VersionSelector

# The `wheels` item, `sdist`, `archive`, `directory` or `vcs` of a package in pylock.toml.
type _Origin = Mapping[str, Any]
# Given all entries and one source package among them, it returns that package's METADATA file if it can.
type MetadataReader = Callable[[list[Entry], Entry, Assumption], str | None]

_LOCK_ADVICE = "Add the requirement to the project and lock it again, or remove it from `pip`."


class PipResolver:
    def __init__(
        self, store: ArtifactStore, request: PipRequest, interpreter: Interpreter, check_mode: bool = False
    ) -> None:
        """With `check_mode`, a wheel whose SHA-256 is known is not downloaded."""
        self._store, self._request, self._interpreter, self._check_mode = store, request, interpreter, check_mode
        self._compiler = Compiler(store, request, interpreter)
        self._sources, self._options = self._compiler.sources, self._compiler.options
        self.packages: list[Package] = []  # the result of `resolve`, in the form of its parameter `preferred`
        self.skipped_sizes: dict[str, int | None] = {}  # of the wheels that check mode did not download, by SHA-256
        self._build_requirements: dict[str, list[Entry]] = {}

    def resolve(
        self,
        provided: Mapping[str, str],
        preferred: Sequence[Package] = (),
        platform_packages: Sequence[Package] = (),
        read_metadata: MetadataReader = lambda _entries, _entry, _assumption: None,
    ) -> list[Entry]:
        """Return entries for the request's locks, and for its lines at the `preferred` versions if possible.

        The lines get no package that conda has `provided`. A pixi.lock or conda-lock.yml has `platform_packages`.
        An entry whose metadata `read_metadata` does not know gets the key `metadata`: assumed, or else unknown.
        """
        locked = self._fetch_locked(platform_packages)
        if not self._options.requirements and not self._options.remote_includes:
            return self._add_build_requirements(locked, provided, bool(platform_packages))
        with self._store.create_temp_directory() as directory:
            assumptions = MetadataAssumptions(directory)
            while True:
                try:
                    entries, conflict = self._resolve_lines(directory, provided, preferred, locked), None
                except ConflictError as error:
                    if not assumptions.has_unknown_version(re.findall(r"[\w.-]*\w", error.reason)):
                        raise
                    packages = self._compiler.compile_without_dependencies(directory)  # enough to learn the version
                    entries, conflict = self._build_entries(directory, packages), error
                entries = self._add_build_requirements([*locked, *entries], provided, bool(platform_packages))
                if _correct_metadata(entries, assumptions, read_metadata, needs_version=bool(conflict)):
                    continue
                if conflict and all(entry.get("metadata") != "unknown" for entry in entries):
                    raise conflict
                return entries

    def find_index_urls(self, entries: Sequence[Entry]) -> dict[str, str]:
        """Look up the index files of `entries` that the store lacks, and return their URLs by SHA-256."""
        urls: dict[str, str] = {}
        for entry in entries:
            urls |= self.find_index_urls(entry.get("build_requires", ()))
        pending = {
            entry["name"]: entry
            for entry in entries
            if self._sources.is_from_index(entry) and not self._store.has({"sha256": entry["sha256"], "name": ""})
        }
        if not pending or (self._store.offline and not (self._store.mirrors.get("pypi") or "").startswith("file:")):
            return urls
        with self._store.create_temp_directory() as directory:
            try:
                packages = self._compiler.find_releases(directory, list(pending.values()))
            except ConflictError:  # a lock of release 0.1.0 does not mark a dependency's direct URL
                if all("url" in entry for entry in pending.values()):
                    return urls
                raise
            for package in packages:
                entry = pending[package["name"]]
                by_name = {get_file_name(get_url(file, directory)): file for file in list_files(package)}
                # If the index lacks the file, the download of another one fails its checksum.
                if file := by_name.get(entry["file"]) or ("url" not in entry and self._select_file(package)):
                    urls[entry["sha256"]] = strip_credentials(get_url(file, directory))
        return urls

    def _add_build_requirements(
        self, entries: Sequence[Entry], provided: Mapping[str, str], needs_pip: bool
    ) -> list[Entry]:
        """pip installs the build requirements, and `needs_pip` is set where the environment may lack it."""
        versions = {**provided, **{entry["name"]: entry["version"] for entry in entries if entry["version"]}}

        def complete_source(entry: Entry) -> Entry:
            # What the build can import from the environment itself is not installed a second time.
            importable = {name: versions[name] for name in versions.keys() - {entry["name"], "setuptools"}}
            project = Project.from_entry(self._store.path(self._sources.fetch(entry)), entry)
            if project.build_system.get("build-backend") == "mesonpy":  # its editable packages compile on import
                entry = {key: value for key, value in entry.items() if key != "editable"}
            lines = [*project.build_requirements, *project.setup_requirements, *self._request.build_requirements]
            lines += ["wheel", *["pip"] * (needs_pip and "pip" not in versions)]
            # A backend reports this one only when it runs.
            lines += ["editables"] * bool(entry.get("editable") and "hatchling" in str(project.build_system))
            key = json.dumps([lines, importable], sort_keys=True)
            if key not in self._build_requirements:
                with self._store.create_temp_directory() as directory:
                    packages = VersionSelector(self._compiler, directory, lines, [], importable).select()
                    self._build_requirements[key] = self._build_entries(directory, packages)
            return entry | {"build_requires": self._build_requirements[key]}

        return [entry if entry["file"].endswith(".whl") else complete_source(entry) for entry in entries]

    def _resolve_lines(
        self, directory: Path, provided: Mapping[str, str], preferred: Sequence[Package], locked: Sequence[Entry]
    ) -> list[Entry]:
        versions = {entry["name"]: entry["version"] for entry in locked}
        pins = [f"{name}=={version}" for name, version in versions.items() if version]
        provided = {**provided, **{name: version or "0" for name, version in versions.items()}}
        lines = [*self._options.remote_includes, *(line.text for line in self._options.requirements)]
        constraints = [*self._request.constraints, *pins]
        packages = VersionSelector(self._compiler, directory, lines, constraints, provided, preferred).select()
        if replaced := [package["name"] for package in packages if package["name"] in versions]:
            reason = f"`pip` would replace its {', '.join(replaced)}"
            raise ConflictError(f"Cannot keep {self._request.locks[0]['path']}", reason, _LOCK_ADVICE)
        self.packages = [{key: item[key] for key in ("name", "version", "vcs") if key in item} for item in packages]
        remote_lines = list_hashed_lines(self._store, self._options.remote_includes, directory)
        options = PipOptions.parse([*self._request.unlocked_lines, *remote_lines])
        return self._build_entries(directory, packages, RequiredHashes(options, self._interpreter.markers))

    def _fetch_locked(self, platform_packages: Sequence[Package]) -> list[Entry]:
        entries = list_locked_entries(self._compiler, self._request, platform_packages)
        # A mirror has PyPI's files under other URLs.
        mirrored = [
            entry
            for entry in (entries if self._compiler.uses_mirror else ())
            if entry["sha256"] and not entry.get("direct") and is_on_pypi(entry.get("url", ""))
        ]
        for entry in mirrored:
            entry["file"] = get_file_name(entry.pop("url"))
        urls = self.find_index_urls(mirrored)
        for entry in mirrored:
            entry.update({"url": urls[entry["sha256"]]} if entry["sha256"] in urls else {})
        entries = self._fetch_entries(entries, PipSources(self._store, self._request, lambda: urls))
        return [entry if entry.get("direct") else _remove_url(entry) for entry in entries]

    def _build_entries(
        self, directory: Path, packages: Sequence[Package], hashes: RequiredHashes | None = None
    ) -> list[Entry]:
        def select_origin(package: Package) -> _Origin:
            direct = package.get("vcs") or package.get("directory") or package.get("archive")
            return direct or self._select_file(package, hashes.get_by_name(package["name"]) if hashes else ())

        with ThreadPoolExecutor(8) as pool:
            origins = list(pool.map(select_origin, packages))
        progress.report_file_sizes({origin["url"]: origin.get("size", 0) for origin in origins if "url" in origin})
        entries = list(map(partial(self._describe_origin, directory), packages, origins))
        for entry in entries:
            entry["hashes"] = hashes.get_for_entry(entry) if hashes else ()
        entries = self._fetch_entries(entries, self._sources)
        mirror = strip_credentials(self._store.mirrors.get("pypi") or "")

        def is_portable(package: Package, entry: Entry) -> bool:
            is_on_mirror = self._compiler.uses_mirror and list_files(package) and is_named_in(entry["url"], mirror)
            return bool(is_on_mirror) or self._sources.is_from_index(entry)

        return [
            _remove_url(entry) if is_portable(package, entry) else entry for package, entry in zip(packages, entries)
        ]

    def _describe_origin(self, directory: Path, package: Package, origin: _Origin) -> Entry:
        version = package.get("version")
        entry: Entry = {"name": package["name"], "version": None if version == UNKNOWN_VERSION else version}
        entry.update(subdirectory=origin.get("subdirectory"), size=origin.get("size"))
        url = get_url(origin, directory)
        if "vcs" in package:
            return entry | {"git": strip_credentials(url), "commit": origin["commit-id"], "folder": True}
        if digest := re.search(r"/staged/([0-9a-f]{64})/", url):
            return entry | {"local": digest[1], "folder": "directory" in package, "editable": origin.get("editable")}
        is_named = is_named_in(strip_credentials(url), json.dumps(self._request.get_identity()))
        is_direct = "archive" in package and not is_named  # a dependency's URL, which an export keeps
        return entry | {"url": url, "sha256": origin.get("hashes", {}).get("sha256"), "direct": is_direct}

    def _fetch_entries(self, entries: Sequence[Entry], sources: PipSources) -> list[Entry]:
        """Complete each entry with its file, check its `hashes`, and remove all that a lock does not hold."""

        def is_skipped(entry: Entry) -> bool:
            return (
                self._check_mode and bool(entry.get("sha256")) and get_file_name(entry.get("url", "")).endswith(".whl")
            )

        def fetch_entry(entry: Entry) -> Entry:
            completed = entry | {"url": strip_credentials(entry.get("url", "")), "hashes": None, "size": None}
            if entry.get("folder") and "local" in entry:
                source = SourceDirectory(self._request.local[entry["local"]].resolve(), {})
                completed["scm_tags"] = source.compute_tags_digest(self._store)
            if is_skipped(entry):
                completed.update(file=get_file_name(entry["url"]))
                self.skipped_sizes[entry["sha256"]] = entry.get("size")
            else:
                blob = sources.fetch(entry)
                completed.update(file=blob["name"], sha256=blob["sha256"])
            validate_hashes(completed, entry["hashes"], lambda: self._store.path(sources.fetch(entry)))
            return {key: value for key, value in completed.items() if value or key == "version"}

        checksums = {entry["url"]: entry["sha256"] for entry in entries if "url" in entry and not is_skipped(entry)}
        with self._store.track_downloads(checksums), ThreadPoolExecutor(8) as pool:
            return list(pool.map(fetch_entry, entries))

    def _select_file(self, package: Package, hashes: Hashes = ()) -> _Origin:
        """As pip does, prefer the files that the index lists with one of `hashes`."""
        matching = [file for file in list_files(package) if set(hashes) & set(file.get("hashes", {}).items())]
        wheels: list[_Origin] = [wheel for wheel in package.get("wheels", []) if not matching or wheel in matching]
        file_names = [get_file_name(wheel.get("url") or wheel["path"]) for wheel in wheels]
        if file_name := self._interpreter.select_wheel(file_names):
            return wheels[file_names.index(file_name)]
        if self._interpreter.version.startswith("2.") and (wheel := self._find_wheel_with_pip(package)):
            return wheel
        if "sdist" not in package:
            raise ConflictError(
                f"Cannot install {package['name']} {package['version']} with pip",
                f"it has no source, nor a wheel for Python {self._interpreter.abi} on {self._interpreter.target.label}",
                "Request another version, or take it from conda.",
            )
        return dict(package["sdist"])

    def _find_wheel_with_pip(self, package: Package) -> _Origin | None:
        """Find a wheel with pip, since uv lists none for Python 2's usual ABI, cp27mu."""
        with self._store.create_temp_directory() as directory:
            lines = [*self._compiler.option_lines, "{name}=={version}".format(**package)]
            (directory / "requirements.txt").write_text("\n".join(lines), "utf-8")
            command = [sys.executable, "-m", "pip", "install", "--dry-run", "--quiet", "--report=-", "--target=."]
            command += ["--no-deps", "--only-binary=:all:", "-r", "requirements.txt"]
            command += self._interpreter.build_pip_args() + ["--no-index"] * self._store.offline
            process = run(command, cwd=directory)
        if process.returncode:
            return None
        download = json.loads(process.stdout)["install"][0]["download_info"]
        return {"url": download["url"], "hashes": download["archive_info"].get("hashes", {})}


def _correct_metadata(
    entries: list[Entry], assumptions: MetadataAssumptions, read_metadata: MetadataReader, needs_version: bool
) -> bool:
    """Return whether an assumption about one of `entries` was wrong. Mark those that remain unconfirmed."""
    has_corrections = False
    for entry in entries:
        if "build_requires" not in entry or not (assumption := assumptions.find(entry)):
            continue
        if metadata := read_metadata(entries, entry, assumption):
            assumptions.correct(entry, metadata)
            has_corrections |= not is_confirmed_by(assumption, metadata)
        else:
            lacks_version = needs_version and assumption["version"] == UNKNOWN_VERSION
            entry["metadata"] = "assumed" if assumption["is_complete"] and not lacks_version else "unknown"
    return has_corrections


def _remove_url(entry: Entry) -> Entry:
    return {key: value for key, value in entry.items() if key != "url"}
