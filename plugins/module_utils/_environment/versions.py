"""The versions that an environment has, for diffs and for rejecting what a rollback removed."""

from collections.abc import Collection
from typing import Optional, TypedDict

from .install_manifest import read_install_manifest
from .prefix import Prefix, parse_python_distributions

# The version `before` and `after`, by the package's name.
VersionChanges = dict[str, dict[str, Optional[str]]]


class InstalledVersions(TypedDict):
    """An environment's conda packages and managed pip packages, with the keys that identify them in a lock."""

    conda: list[dict[str, str]]
    pip: list[dict[str, Optional[str]]]


def read_installed_versions(prefix: Prefix) -> InstalledVersions:
    stored, versions = read_install_manifest(prefix), parse_python_distributions(prefix.list_metadata_paths())
    digests = stored.manifest["pip"] if stored else {}
    return InstalledVersions(
        conda=[dict(zip(("name", "version", "build"), dist.rsplit("-", 2))) for dist in prefix.list_dists()],
        pip=[{"name": name, "version": versions.get(name), "sha256": digest} for name, digest in digests.items()],
    )


def compare_versions(before: Collection[str], after: Collection[str], with_builds: bool = False) -> VersionChanges:
    """Return the packages that differ. `before` and `after` have conda dists and pip metadata paths."""
    old, new = (_parse_versions(packages, with_builds) for packages in (before, after))
    names = (name for name in sorted({*old, *new}) if old.get(name) != new.get(name))
    return {name: {"before": old.get(name), "after": new.get(name)} for name in names}


def _parse_versions(packages: Collection[str], with_builds: bool) -> dict[str, str]:
    """A Python distribution is listed apart from the conda package of its name if their versions differ."""
    dists = [package.rsplit("-", 2) for package in packages if "/" not in package]
    conda = {name: version for name, version, _build in dists}
    python = {
        name if conda.get(name, version) == version else f"{name} (pip)": version
        for name, version in parse_python_distributions(packages).items()
    }
    return python | ({name: f"{version} {build}" for name, version, build in dists} if with_builds else conda)
