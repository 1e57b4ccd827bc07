"""The sources of a release's components. Each archive is fetched and extracted once, and only on demand."""

import re
import sys
from functools import partial
from pathlib import Path

from ...module_utils._common.cache import ArtifactRef
from ...module_utils._common.errors import FetchError, StackError
from ...module_utils._common.process import run
from .._ansible.context import TaskContext
from .._r.cran import Cran
from .._store.namespaces import Namespace
from .components import extract_components, validate_archive
from .release import Release

# For each source, the archive that contains each component. The archives' names are in store keys.
_ARCHIVES = {
    "release": {"jar": "zip", "python": "zip", "r": "zip"},
    "conda-forge": {"jar": "h2o-py", "python": "h2o-py", "r": "r-h2o"},
    "pypi": {"jar": "pypi", "python": "pypi", "r": "cran"},
}


class Sources:
    def __init__(
        self, context: TaskContext, release: Release, source: str, src: str | None, checksum: str | None
    ) -> None:
        self._context, self._store, self._release, self._version = context, context.store, release, release.version
        default_source = "conda-forge" if release.is_in_range("conda_forge") else "release"
        self._archives = _ARCHIVES[default_source if source == "auto" else source]
        self._src = self._fetch_src(src, checksum) if src else None
        self._zip_checksum = None if self._src else checksum

    def fetch_component(self, name: str) -> ArtifactRef:
        """Return the component `name` from `src` if that contains it, or else from the source."""
        if self._src and name in (components := self._extract_archive(self._src["sha256"], self._src)):
            return components[name]
        archive = self._archives[name]
        if name not in (components := self._extract_archive(archive)):
            raise FetchError(
                f"Cannot install H2O {self._version}",
                f"the archive '{archive}' has no component '{name}'",
                "Choose another source, or set `src` to the release zip.",
            )
        return components[name]

    def _fetch_src(self, src: str, checksum: str | None) -> ArtifactRef:
        if "://" in src:
            return self._store.fetch(src, checksum, partial(validate_archive, name=src))
        return self._context.fetch(src, checksum)

    def _extract_archive(self, archive: str, fetched: ArtifactRef | None = None) -> dict[str, ArtifactRef]:
        key = [self._version, archive, self._zip_checksum]
        return self._store.get_or_create(
            Namespace.H2O_RELEASES,
            key,
            lambda: extract_components(self._store, fetched or self._fetch_archive(archive), self._version),
        )

    def _fetch_archive(self, archive: str) -> ArtifactRef:
        if archive == "zip":
            return self._fetch_zip()
        try:
            if archive == "cran":
                return Cran(self._store).fetch_package("h2o", self._version).file
            return self._fetch_from_pypi() if archive == "pypi" else self._fetch_from_conda(archive)
        except StackError as error:
            raise FetchError(
                error.summary,
                error.reason,
                f"{error.next_step} Only `source: release` has every component of every H2O version.",
            ) from error

    def _fetch_zip(self) -> ArtifactRef:
        directory_url = self._store.mirrors.get_url("h2o", self._release.url_directory)
        name = f"h2o-{self._version}.zip"
        checksum = self._zip_checksum or self._fetch_published_checksum(directory_url, name)
        blob = self._store.fetch(f"{directory_url}/{name}", checksum, partial(validate_archive, name=name))
        if not checksum:
            self._context.warn(f"No checksum is published for {name}. Its SHA-256 is {blob['sha256']}: set `checksum`.")
        return blob

    def _fetch_published_checksum(self, directory_url: str, name: str) -> str | None:
        url = f"{directory_url}/sha256.txt"

        def validate_listing(path: Path) -> None:
            if not re.search(rb"^[0-9a-f]{64}\s", path.read_bytes(), re.MULTILINE):
                raise FetchError(f"Invalid {url}", "it lists no SHA-256", "Check the mirror, or set `checksum`.")

        try:
            listing = self._store.path(self._store.fetch(url, validate=validate_listing)).read_text("latin-1")
        except StackError as error:
            if error.details.get("missing"):  # releases before 3.16 have none
                return None
            raise
        match = re.search(rf"^([0-9a-f]{{64}})\s.*{re.escape(name)}\s*$", listing, re.MULTILINE)
        return match[1] if match else None

    def _fetch_from_conda(self, name: str) -> ArtifactRef:
        from rattler import PackageName

        from .._conda.channels import Channels

        channels = Channels(["conda-forge"], self._context.settings, self._store, self._context.run_id)
        indexes = channels.load_indexes(channels.urls, "noarch")
        records = [record for index in indexes for record in index.load_records(PackageName(name))]
        newest = max((record for record in records if str(record.version) == self._version), default=None)
        if newest is None:
            raise FetchError(
                f"Cannot get {name} {self._version}",
                f"conda-forge has {', '.join(sorted({str(record.version) for record in records})) or 'none'}",
                "Set `version` to one of those.",
            )
        return self._store.fetch(channels.get_download_url(newest.url), (newest.sha256 or newest.md5 or b"").hex())

    def _fetch_from_pypi(self) -> ArtifactRef:
        import tomllib

        import uv

        from .._pypi.pip_request import PipRequest
        from .._pypi.pip_sources import PipSources

        mirror = self._store.mirrors.get("pypi")
        with self._store.create_temp_directory() as temp_directory:
            # With empty dependency metadata, uv lists its files without downloading or building one.
            (temp_directory / "uv.toml").write_text('[[dependency-metadata]]\nname = "h2o"\n')
            index_option = f"--index-url {mirror}\n" if mirror else ""
            (temp_directory / "h2o.txt").write_text(f"{index_option}h2o=={self._version}")
            command = [uv.find_uv_bin(), "pip", "compile", "h2o.txt", "--format", "pylock.toml", "--system-certs"]
            command += ["--python", sys.executable, "--no-cache", *(["--offline"] if self._store.offline else [])]
            lock = run(command, cwd=temp_directory).check(
                f"Cannot find h2o {self._version} on PyPI", "Check the version, and the key 'pypi' in stack_mirrors."
            )
        package = tomllib.loads(lock)["packages"][0]
        file = package["wheels"][0] if "wheels" in package else package["sdist"]
        entry = {"url": file.get("url") or file["path"], "sha256": file.get("hashes", {}).get("sha256")}
        return PipSources(self._store, PipRequest()).fetch(entry)
