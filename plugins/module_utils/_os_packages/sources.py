"""The repository entries and keys of apt, dnf and yum."""

import abc
import os
import re
from pathlib import Path
from typing import TypedDict, final

from .._common.changes import Changes, read_exact_text
from .._common.files import open_atomic, write_text
from .._common.managed_files import PRIVATE, write_managed
from .._common.secrets import strip_credentials
from .._facts.reading import read_system_file
from .conflicting_sources import disable_entries
from .openpgp import dearmor

HEADER = "# Written by gpufleet.stack.\n"

# The path of an entry's key is group 2, and what precedes it group 1.
KEY_PATH_PATTERN = r"(?i)(signed-by[=:] *|file://)(/[^\s,\]]+)"


@final
class Source(TypedDict):
    name: str
    url: str
    fingerprint: str
    replaces: list[str]  # entries for these URLs, or below them, are disabled
    signed_index: bool  # for rpm: the index is signed instead of the packages


class Sources(abc.ABC):
    entry_template: str
    key_template: str
    entry_globs: tuple[str, ...]
    settings_globs: tuple[str, ...]
    offline_entry: str

    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root

    def get_entry_path(self, source: Source) -> Path:
        return self._root / self.entry_template.format(source["name"])

    def get_key_path(self, source: Source) -> Path:
        return self._root / self.key_template.format(source["fingerprint"])

    def list_entry_files(self) -> list[Path]:
        return self._glob(self.entry_globs)

    def list_portable_files(self) -> list[Path]:
        """Return the files that another machine needs to read the host's network repositories."""
        entries = list(filter(_has_network_url, self.list_entry_files()))
        keys = [Path(match[2]) for path in entries for match in re.finditer(KEY_PATH_PATTERN, read_system_file(path))]
        return [*entries, *filter(Path.is_file, keys), *self._glob(self.settings_globs)]

    def write_offline_entries(self, directory: Path) -> None:
        """Write into `directory`/sources an entry for `directory`, and the host's entries that need no network."""
        for path in self.list_entry_files():
            if not _has_network_url(path):
                write_text(directory / "sources" / path.name, read_system_file(path) + "\n")
        name = Path(self.entry_template.format("offline")).name
        write_text(directory / "sources" / name, self.offline_entry.format(directory))

    def add_key(self, source: Source, armored_key: str) -> None:
        with open_atomic(self.get_key_path(source)) as stream:
            stream.write(self._encode_key(armored_key))

    def add_entry(self, source: Source, changes: Changes) -> None:
        managed_path = self.get_entry_path(source)
        for path in self.list_entry_files():
            if path != managed_path and os.access(path, os.R_OK):
                content = read_exact_text(path)
                edited = disable_entries(content, path.suffix, source["replaces"])
                changes.edit(path, edited, secret=_has_credentials(content))
        mode = PRIVATE if _has_credentials(f"{source['url']}/") else None
        write_managed(managed_path, HEADER + self._format_entry(source), changes, mode)

    def _glob(self, patterns: tuple[str, ...]) -> list[Path]:
        return [path for pattern in patterns for path in sorted(self._root.glob(pattern)) if path.is_file()]

    @abc.abstractmethod
    def _encode_key(self, armored_key: str) -> bytes: ...

    @abc.abstractmethod
    def _format_entry(self, source: Source) -> str: ...


class AptSources(Sources):
    entry_template = "etc/apt/sources.list.d/gpufleet-{}.list"
    key_template = "usr/share/keyrings/gpufleet-{}.gpg"
    entry_globs = ("etc/apt/sources.list", "etc/apt/sources.list.d/*.list", "etc/apt/sources.list.d/*.sources")
    settings_globs = (
        "etc/apt/trusted.gpg",
        "etc/apt/trusted.gpg.d/*",
        "etc/apt/preferences",
        "etc/apt/preferences.d/*",
    )
    offline_entry = "deb [trusted=yes] file://{} ./\n"

    def _encode_key(self, armored_key: str) -> bytes:
        return dearmor(armored_key)  # apt before 1.4 reads only binary keys

    def _format_entry(self, source: Source) -> str:
        return f"deb [signed-by={self.get_key_path(source)}] {source['url']}/ /\n"


class RpmSources(Sources):
    entry_template = "etc/yum.repos.d/gpufleet-{}.repo"
    key_template = "etc/pki/rpm-gpg/gpufleet-{}.asc"
    entry_globs = ("etc/yum.repos.d/*.repo",)
    settings_globs = ("etc/dnf/vars/*", "etc/yum/vars/*", "etc/dnf/modules.d/*")
    offline_entry = "[gpufleet-offline]\nname=offline\nbaseurl=file://{}\ngpgcheck=0\nmodule_hotfixes=1\n"

    def _encode_key(self, armored_key: str) -> bytes:
        return armored_key.encode()

    def _format_entry(self, source: Source) -> str:
        return (
            f"[gpufleet-{source['name']}]\nname={source['name']}\nbaseurl={source['url']}\nenabled=1\n"
            f"gpgcheck={int(not source['signed_index'])}\nrepo_gpgcheck={int(source['signed_index'])}\n"
            f"gpgkey=file://{self.get_key_path(source)}\nskip_if_unavailable=0\n"
        )


def _has_network_url(path: Path) -> bool:
    return bool(re.search(r"(?m)^[^#\n]*\b(https?|ftp)://", read_system_file(path)))


def _has_credentials(content: str) -> bool:
    return strip_credentials(content) != content or bool(re.search(r"(?m)^\s*(proxy_)?password\s*=", content))
