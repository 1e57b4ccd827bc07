"""The PackageDownloader for dnf and yum."""

import os
from collections.abc import Sequence
from pathlib import Path

from ...module_utils._common.files import write_text
from ...module_utils._common.process import run
from ...module_utils._facts.records import HostFacts
from ...module_utils._os_packages.rpm import Dnf, Yum, format_spec
from ...module_utils._os_packages.selection import Packages
from .downloader import PackageDownloader


class DnfDownloader(PackageDownloader, Dnf):
    """It resolves for an empty system, since one release of rpm cannot read another's database."""

    executables = ("dnf", "createrepo_c", "rpm2archive")

    def _download(self, install: Packages, remove: Sequence[str] | None, excluded: Sequence[str]) -> None:
        specs = [format_spec(name, version) for name, version in install.items()]
        self._download_specs(specs, *(f"--exclude={glob}" for glob in excluded))

    def _download_specs(self, specs: Sequence[str], *options: str) -> None:
        self.refresh_index()
        destination = ("--downloadonly", f"--destdir={self.download_directory}")
        self._run(f"Cannot download {' '.join(specs)}", *options, "install", *destination, *specs)

    def _configure(self, facts: HostFacts) -> None:
        major = facts["os"]["version"].partition(".")[0]
        write_text(self.root / "dnf.conf", f"[main]\ngpgcheck=1\nmodule_platform_id=platform:el{major}\n")
        self.hold_requirements = (Yum if facts["os"]["package_manager"] == "yum" else Dnf).hold_requirements
        self.command = (
            *(["unshare", "--map-root-user"] if os.geteuid() else []),  # dnf requires root even to download
            *(*Dnf.command, "--noplugins", f"--config={self.root}/dnf.conf", f"--installroot={self.root}"),
            *(f"--releasever={major}", f"--forcearch={facts['machine']}"),
            f"--setopt=reposdir={self.root}/etc/yum.repos.d",
        )

    def _extract_installer(self, installer: Path, directory: Path) -> None:
        result = run(["sh", "-c", 'rpm2archive - < "$0" | tar -xz', installer], cwd=directory)
        result.check("Cannot extract the local installer", "Use an .rpm.")
        for number, index in enumerate(directory.rglob("repodata")):
            entry = f"[installer{number}]\nbaseurl={index.parent.as_uri()}\ngpgcheck=0\nmodule_hotfixes=1\n"
            write_text(self.root / f"etc/yum.repos.d/installer{number}.repo", entry)

    def _write_index(self) -> None:
        """Packages of one source package must have one version, so an upgrade includes its installed siblings."""
        installed, source_of = self.list_installed(), self.state["relations"]
        downloads = self._identify_downloads().values()
        upgraded_sources = {source_of[name] for name, version in downloads if installed.get(name, version) != version}
        if siblings := sorted(name for name, source in source_of.items() if source in upgraded_sources):
            self._download_specs(siblings, "--setopt=strict=0")
        for path, (name, version) in self._identify_downloads().items():
            if installed.get(name) == version:
                path.unlink()
        run(["createrepo_c", "--general-compress-type=gz", "--no-database", self.download_directory]).check(
            "Cannot index the packages", "Check the free disk space."
        )

    def _identify_downloads(self) -> dict[Path, tuple[str, str]]:
        return {path: self.identify_file(path) for path in self.download_directory.glob("*.rpm")}
