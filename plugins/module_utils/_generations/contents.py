"""What a generation contains, and which of it was not built into it."""

import os
import stat
from collections.abc import Collection, Iterable
from typing import Optional

from .._common.ownership import list_mount_points
from .._environment.install_manifest import read_install_manifest
from .._environment.manifest import GENERATED_METADATA, SETTINGS, get_bytecode_source
from .._environment.prefix import SNAPSHOTS_DIRECTORY, WORK_DIRECTORY, Prefix
from .._environment.stamps import compute_stamp, flatten_stamps
from .layout import Generations


class Contents:
    """The files of a generation, without bytecode caches and this collection's metadata."""

    def __init__(self, generations: Generations, generation: Prefix) -> None:
        self.prefix, self.id = generation, generations.get_id(generation)
        self.metadata = generations.read_metadata(self.id)
        self.files: dict[str, Optional[int]] = {}  # with their stamps
        self.empty_directories: list[str] = []
        self.private_directories: list[str] = []
        self.mounts = [str(path.relative_to(generation.path)) for path in list_mount_points(generation.path)]
        self._scan()
        stored = read_install_manifest(generation) if self.metadata.content else None
        # The stamps of each installed package's files, as they were when the generation was built.
        self.stamps = {package: flatten_stamps(stamps) for package, stamps in (stored.files if stored else {}).items()}

    def get_stamps(self, names: Iterable[str]) -> dict[str, Optional[int]]:
        """Return the stamps that `names` had at the scan."""
        return {name: self.files.get(name) for name in names}

    def list_changed_files(self) -> list[str]:
        """Return the files that are not as they were built. In a migrated generation, that is all of them."""
        built = {name: stamp for stamps in self.stamps.values() for name, stamp in stamps.items()}
        built.update(self.metadata.generated)
        return [
            name
            for name, stamp in self.files.items()
            if stamp != built.get(name) and not (name[-4:] == ".pyc" and get_bytecode_source(name) in built)
        ]

    def list_packages(self) -> dict[str, Collection[str]]:
        """Return the files of each conda dist and pip metadata path."""
        prefix = self.prefix
        packages: dict[str, Collection[str]] = {
            dist: {*(self.stamps.get(dist) or prefix.list_files(dist)), f"conda-meta/{dist}.json"}
            for dist in prefix.list_dists()
        }
        conda_files = set().union(*packages.values())
        for path in prefix.list_metadata_paths():
            if path in self.stamps or conda_files.isdisjoint((path, f"{path}/METADATA", f"{path}/PKG-INFO")):
                packages[path] = self.stamps.get(path) or prefix.read_distribution_hashes(path)
        return packages

    def _scan(self) -> None:
        excluded, pending = {WORK_DIRECTORY, SNAPSHOTS_DIRECTORY, *SETTINGS, *self.mounts}, [""]
        while pending:
            directory = pending.pop()
            try:
                descriptor = os.open(f"{self.prefix.path}/{directory}", os.O_RDONLY)
            except PermissionError:  # another user's private directory can only be linked to, like a mount
                self.mounts.append(directory[:-1])
                continue
            try:
                entries = list(os.scandir(descriptor))  # so that a stat need not look up the directory again
                self.empty_directories += [directory[:-1]] * (bool(directory) and not entries)
                for entry in entries:
                    name = directory + entry.name
                    if name not in excluded and entry.name != "__pycache__" and self._add_entry(name, entry):
                        pending.append(f"{name}/")
            finally:
                os.close(descriptor)

    def _add_entry(self, name: str, entry: "os.DirEntry[str]") -> bool:
        """Return whether `entry` is a directory."""
        try:
            status = entry.stat(follow_symlinks=False)
        except FileNotFoundError:  # a job has deleted it
            return False
        if stat.S_ISDIR(status.st_mode):
            self.private_directories += [name] * (status.st_mode & 0o005 != 0o005)
            return True
        if not (("gpufleet" in name or name.startswith("conda-meta/")) and GENERATED_METADATA.fullmatch(name)):
            self.files[name] = compute_stamp(status)
        return False


def classify_packages(generation: Prefix) -> tuple[list[str], list[str]]:
    """Return the packages that this collection installed, and the others."""
    stored = read_install_manifest(generation)
    managed = [
        *generation.list_linked_dists(),
        *generation.find_metadata_paths(stored.manifest["pip"] if stored else ()),
    ]
    return managed, [item for item in generation.list_package_ids() if item not in managed]
