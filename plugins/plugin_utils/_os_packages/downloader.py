"""A host's package manager, recreated in a private root on the controller. It downloads and never installs.

The real apt or dnf resolves the dependencies and verifies the signatures, with the host's own sources and keys.
"""

import abc
import base64
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from ...module_utils._common.errors import ConflictError
from ...module_utils._facts.records import HostFacts
from ...module_utils._os_packages.manager import PackageManager
from ...module_utils._os_packages.offline import PackageState
from ...module_utils._os_packages.selection import Packages
from ...module_utils._os_packages.sources import KEY_PATH_PATTERN
from .._fetch.mirrors import Mirrors


class PackageDownloader(PackageManager):
    executables: tuple[str, ...]

    def __init__(self, root: Path, facts: HostFacts, state: PackageState, mirrors: Mirrors) -> None:
        super().__init__(root=root)
        if missing := [executable for executable in self.executables if not shutil.which(executable)]:
            raise ConflictError(
                f"Cannot bundle packages for {facts['os']['name']}",
                f"the controller is missing {' and '.join(missing)}",
                "Install that on the controller, or create the bundle on a machine of the hosts' OS family.",
            )
        self.state = state
        self.requested: list[tuple[str, str | None]] = []
        self.download_directory = root / "downloads"
        (self.download_directory / "partial").mkdir(parents=True)
        for name, content in state["files"].items():
            path = root / os.path.normpath(f"/{name}").lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(base64.b64decode(content))
        for path in self.sources.list_entry_files():
            text = re.sub(KEY_PATH_PATTERN, lambda match: f"{match[1]}{root}{match[2]}", path.read_text())
            path.write_text(re.sub(r"https?://\S+", lambda match: mirrors.redirect(match[0]), text))
        self._configure(facts)

    def list_installed(self) -> dict[str, str]:
        return self.state["installed"]

    def list_unprovided(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in self.state["installed"]]

    def download_missing(self, packages: Packages, excluded: Sequence[str] = ()) -> None:
        if missing := self.list_missing(packages):
            self.install_newest(missing, excluded)

    def run_transaction(
        self, install: Packages, remove: Sequence[str] | None = None, excluded: Sequence[str] = ()
    ) -> None:
        self.requested += install.items()
        self._download(install, remove, excluded)

    def install_file(self, path: Path) -> None:
        """Add the repository in the local installer at `path`. Its checksum replaces the packages' signatures."""
        (self.root / "installer").mkdir()
        self._extract_installer(path, self.root / "installer")
        self.invalidate_index()

    def build_repository(self) -> Path:
        """Index the downloads, except those in the local installer, and return their directory."""
        shutil.rmtree(self.download_directory / "partial")
        installer_files = {path.name for path in (self.root / "installer").rglob("*")}
        for path in list(self.download_directory.iterdir()):
            if path.name in installer_files or path.suffix not in (".deb", ".rpm"):
                path.unlink()
        self._write_index()
        return self.download_directory

    @abc.abstractmethod
    def _configure(self, facts: HostFacts) -> None: ...

    @abc.abstractmethod
    def _download(self, install: Packages, remove: Sequence[str] | None, excluded: Sequence[str]) -> None: ...

    @abc.abstractmethod
    def _extract_installer(self, installer: Path, directory: Path) -> None: ...

    @abc.abstractmethod
    def _write_index(self) -> None: ...
