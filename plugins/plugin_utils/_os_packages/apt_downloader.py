"""The PackageDownloader for apt."""

from collections.abc import Sequence
from pathlib import Path

from ...module_utils._common.files import write_text
from ...module_utils._common.process import run
from ...module_utils._facts.records import HostFacts
from ...module_utils._os_packages.apt import Apt
from ...module_utils._os_packages.selection import Packages
from .downloader import PackageDownloader

_DEBIAN_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "ppc64le": "ppc64el"}


class AptDownloader(PackageDownloader, Apt):
    executables = ("apt-get", "apt-ftparchive")

    def _download(self, install: Packages, remove: Sequence[str] | None, excluded: Sequence[str]) -> None:
        Apt.run_transaction(self, install, remove, excluded)

    def _configure(self, facts: HostFacts) -> None:
        machine = _DEBIAN_ARCHITECTURES.get(facts["machine"], facts["machine"])
        settings = {
            "Dir": self.root,
            "Dir::Etc::Main": "/dev/null",  # settings can run commands, so none may come from a host
            "Dir::Etc::Parts": "/dev/null",
            "Dir::State::status": self.root / "status",
            "Dir::Cache::archives": self.download_directory,
            "APT::Architecture": machine,
            "APT::Architectures": machine,
            "APT::Get::Download-Only": "true",
            "APT::Update::Error-Mode": "any",
            "APT::Sandbox::User": "root",  # the user _apt cannot enter a private directory
            "Acquire::Languages": "none",
        }
        write_text(self.root / "status", self.state["relations"])
        write_text(self.root / "apt.conf", "".join(f'{name} "{value}";\n' for name, value in settings.items()))
        self.env["APT_CONFIG"] = str(self.root / "apt.conf")
        for directory in ("etc/apt/preferences.d", "var/lib/apt/lists/partial", "var/cache/apt"):
            (self.root / directory).mkdir(parents=True, exist_ok=True)

    def _extract_installer(self, installer: Path, directory: Path) -> None:
        run(["dpkg-deb", "--extract", installer, directory]).check("Cannot extract the local installer", "Use a .deb.")
        repositories = {index.parent for index in directory.rglob("Packages*")}
        lines = "".join(f"deb [trusted=yes] {path.as_uri()} /\n" for path in repositories)
        write_text(self.root / "etc/apt/sources.list.d/installer.list", lines)

    def _write_index(self) -> None:
        for path in list(self.download_directory.glob("*%*")):  # apt writes an epoch as %3a, which a URL would decode
            path.rename(path.with_name(path.name.replace("%", "-")))
        result = run(["apt-ftparchive", "packages", "."], cwd=self.download_directory)
        write_text(
            self.download_directory / "Packages",
            result.check("Cannot index the packages", "Check the free disk space."),
        )
