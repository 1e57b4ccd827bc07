"""Select the conda installer for a host, and detect whether it is installed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ...module_utils._common.errors import InputError, ParameterError
from ...module_utils._common.secrets import strip_credentials
from ...module_utils._common.versions import parse_version
from ...module_utils._environment.installation import Installation, InstallerMarker
from .._ansible.settings import Settings, accepts
from .._store.store import ArtifactStore, parse_checksum

_VERSION = re.compile(r"(?:(py\d+)_)?(\d+(?:\.\d+)*?)(?:\.0+)*(?:-(\d+))?")


@dataclass(frozen=True)
class Installer:
    distribution: str
    machine: str
    version: str | None
    src: str | None
    checksum: str | None

    @classmethod
    def from_options(cls, options: Mapping[str, Any], machine: str) -> Self:
        def get_option(name: str) -> str | None:
            value = options[name]
            if isinstance(value, dict) and machine not in value:
                raise ParameterError(name, value, f"an entry for {machine}", f"Add the key {machine} to it.")
            return (value[machine] if isinstance(value, dict) else value) or None

        checksum = get_option("checksum")
        digest = checksum and parse_checksum(str(checksum))[1]
        return cls(options["distribution"], machine, options["version"] or None, get_option("src"), digest)

    @property
    def marker(self) -> InstallerMarker:
        """The content of the marker file that identifies this installer on the host."""
        file = self.src and Path(strip_credentials(self.src)).name
        return {"distribution": self.distribution, "version": self.version, "checksum": self.checksum, "file": file}

    def is_installed(self, host: Installation) -> bool:
        """Accept any working installation, unless its version, checksum or distribution differs from the options."""
        if not host["working"]:
            return False
        marker = host["marker"]
        versions = [marker["version"]] if marker.get("version") else host["versions"]
        if self.version and not any(is_same_release(self.version, str(version)) for version in versions):
            return False
        if not marker:
            return True
        checksums = {marker["checksum"], marker.get("sha256")} - {None}
        if self.checksum and checksums:
            is_same_file = self.checksum in checksums
        else:
            is_same_file = bool(self.version) or self.marker["file"] in (None, marker["file"])
        return is_same_file and marker["distribution"] == self.distribution

    def resolve_source(self, settings: Settings, store: ArtifactStore) -> tuple[str, str | None, str | None]:
        """Return the installer's source, checksum and version."""
        catalog_entry = settings.catalog.get_table("conda_installers").get(self.distribution, {})
        if "license" in catalog_entry and not accepts(settings.licenses, catalog_entry["license"]):
            raise InputError(
                f"Cannot install {self.distribution}",
                "it is subject to Anaconda's terms of service",
                "Read them and add the line `stack_accept_licenses: [anaconda]`, or use conda-forge or miniforge.",
            )
        source, checksum, version = self.src, self.checksum, self.version
        if source is None:
            checksums = catalog_entry["sha256"].get(self.machine, {})
            releases = (release for release in reversed(checksums) if not version or is_same_release(version, release))
            version = next(releases, version)
            if version is None:
                raise InputError(
                    f"Cannot choose a {self.distribution} for {self.machine}",
                    "the catalog has no checksum for any",
                    "Give its version and checksum (conda_version and conda_checksum in the role).",
                )
            source = store.mirrors.get_url(
                catalog_entry["upstream"], catalog_entry["path"].format(version=version, machine=self.machine)
            )
            checksum = checksum or checksums.get(version)
            if not checksum and "checksum_file" in catalog_entry:
                checksum = store.path(store.fetch(source + catalog_entry["checksum_file"])).read_text().split()[0]
        if "://" in source and not checksum:
            raise InputError(
                f"Cannot run {source}",
                "there is no checksum to verify it with",
                "Give its SHA-256 (conda_checksum in the role), or a copy on the controller as the source.",
            )
        return source, checksum, version


def is_same_release(first: str, second: str) -> bool:
    """Compare installer versions: 5.2 is 5.2.0, and 23.10.0 is py311_23.10.0-1 but py310_23.10.0-1 is not."""
    first_parts, second_parts = _VERSION.fullmatch(first), _VERSION.fullmatch(second)
    if not (first_parts and second_parts):
        return first == second
    pairs = zip(first_parts.groups(), second_parts.groups())
    return all(parse_version(one) == parse_version(other) for one, other in pairs if one and other)
