"""What an operation would change, computed on the controller for plan.yml."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .sizes import format_size


class PackageChange(NamedTuple):
    """A package's version before and after. None means that it is not installed."""

    name: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class Preview:
    location: str = ""  # where `packages` are: an environment's prefix, or "" for the system
    packages: Sequence[PackageChange] = ()
    download_sizes: Mapping[str, int | None] = field(default_factory=dict)  # bytes by file name; None if unknown
    builds: Sequence[str] = ()  # what is compiled, such as "torch 2.7"
    reboot: str | None = None  # why the host may need one
    notes: Sequence[str] = ()
    output: Mapping[str, Any] = field(default_factory=dict)  # the operation's `Output`, as far as it is known


def describe_previews(previews: Sequence[Preview]) -> Iterator[str]:
    """Yield the summary's lines for all the operations of one host."""
    changes: dict[str, list[PackageChange]] = {}
    for preview in previews:
        changes.setdefault(preview.location or "the system", []).extend(preview.packages)
    for location, packages in changes.items():
        if packages:
            added = sum(package.before is None for package in packages)
            removed = sum(package.after is None for package in packages)
            yield f"{location}: {added} to add, {len(packages) - added - removed} to change, {removed} to remove"
            yield from (f"  {line}" for line in sorted(map(_describe_change, packages)))
    sizes = {name: size for preview in previews for name, size in preview.download_sizes.items()}
    if total_size := sum(filter(None, sizes.values())):
        yield f"download {format_size(total_size)} per host"
    if unknown := [name for name, size in sizes.items() if size is None]:
        yield f"download of unknown size, not counted - {textwrap.shorten(', '.join(unknown), 200, placeholder=' ...')}"
    yield from (f"build {name}" for preview in previews for name in preview.builds)
    yield from (f"REBOOT - {preview.reboot}" for preview in previews if preview.reboot)
    yield from (note for preview in previews for note in preview.notes)
    if not any(preview.packages or preview.builds or preview.notes for preview in previews):
        yield "no package changes"


def _describe_change(package: PackageChange) -> str:
    if package.before is None:
        return f"add {package.name} {package.after}"
    if package.after is None:
        return f"remove {package.name} {package.before}"
    return f"change {package.name} {package.before} -> {package.after}"
