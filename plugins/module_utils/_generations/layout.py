"""The generations of one environment, on disk.

vision                 a symlink to the generation in service
vision@2027.01         a symlink to a labeled generation
.vision.gpufleet/
  1f3a9c20/            a generation; once it is collected, a symlink to `vision`
  metadata/1f3a9c20    its GenerationMetadata
  trees/               the extracted packages that generations link to
  hosts/gpu01          a symlink to the generation that this host uses instead
  index.json           the HostRecord of each host
"""

import contextlib
import os
import re
import shutil
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Optional

from .._common.errors import ConflictError
from .._common.files import lock_file, read_document, write_document
from .._common.ownership import FileSystem, get_file_system, is_mount_point, list_mount_points, remove_tree
from .._environment import locate
from .._environment.access import apply_access, describe_access_changes, grant_write_access
from .._environment.backup import get_unused_directory, list_unused_directories
from .._environment.prefix import GENERATION_INDEX, INDEX_FORMAT, Prefix, get_host_name
from .._environment.schema import Access, Backups, GenerationsInspection, InstallManifest
from .._environment.snapshot import copy_directory, link_files
from .._environment.tree import TreeCache
from .processes import list_processes

METADATA_FORMAT = 1
ORIGINAL_ID = "original"  # the generation that was a plain directory at the public path
_GENERATION_ID = re.compile(rf"[0-9a-f]{{8}}|{ORIGINAL_ID}")


@dataclass
class GenerationMetadata:
    """The mappings have stamps, by path relative to the generation."""

    number: int = 0  # in order of creation
    time: str = ""
    content: str = ""  # a digest of its packages and settings; empty if it was not built as a generation
    tree_keys: list[str] = field(default_factory=list)
    generated: dict[str, Optional[int]] = field(default_factory=dict)  # by link scripts, and empty directories
    has_served: bool = False
    has_mounts: bool = False  # later generations have symlinks to directories in it
    successor: Optional[str] = None
    carried: dict[str, Optional[int]] = field(default_factory=dict)  # the users' files that another one has too
    discarded: dict[str, Optional[int]] = field(default_factory=dict)  # removed on request, or in a backup


@dataclass
class HostRecord:
    inventory_name: Optional[str] = None
    previous: Optional[str] = None  # the rollback target of this environment alone
    state_ids: list[str] = field(default_factory=list)  # the rollback targets of the host's history
    candidate: Optional[str] = None  # built, and not yet in service
    removed: list[str] = field(default_factory=list)  # the packages that `candidate` does not take over
    backed_up: list[str] = field(default_factory=list)  # those of them that get a backup


class Generations:
    """The methods that write require `acquire_lock`, except `apply_access`."""

    def __init__(self, prefix: Prefix) -> None:
        self._prefix = Prefix(prefix.public_path)
        self.public_path, self.directory = prefix.public_path, prefix.generations_directory
        self.temp_directory = self.directory / "tmp"
        self.tree_cache = TreeCache(self.directory / "trees")
        self.lock_descriptor = -1  # child processes inherit it, so they block the next run if this one is killed
        self.hosts: dict[str, HostRecord] = {}
        self.is_on_network = False

    def exists(self) -> bool:
        return (self.directory / GENERATION_INDEX).exists() and not self._prefix.has_foreign_generations()

    def load(self) -> "Generations":
        index = read_document(self.directory / GENERATION_INDEX, INDEX_FORMAT) or {}
        self.hosts = {name: HostRecord(**record) for name, record in index.get("hosts", {}).items()}
        # The server of a network file system sees a local one, so the index records what the clients saw.
        self.is_on_network = index.get("is_on_network") or self._file_system is FileSystem.NETWORK
        return self

    def save(self) -> None:
        hosts = {name: asdict(record) for name, record in self.hosts.items()}
        write_document(
            self.directory / GENERATION_INDEX, INDEX_FORMAT, {"hosts": hosts, "is_on_network": self.is_on_network}
        )

    @contextlib.contextmanager
    def acquire_lock(self, inventory_name: Optional[str] = None) -> Iterator["Generations"]:
        """Wait for the lock, load the index, and delete what a killed run left."""
        if self._prefix.has_foreign_generations():
            reason = "another user created it"
            raise ConflictError(
                f"Cannot use {self.directory}", reason, "Run the task as that user, or choose another `prefix`."
            )
        try:
            with lock_file(self.directory / "lock") as self.lock_descriptor:
                try:
                    self.load()._clean_up()
                    self._register_host(inventory_name)
                    self.temp_directory.mkdir(0o700, exist_ok=True)
                    yield self
                except BaseException:
                    self.prune_trees()  # the disk may be full
                    raise
                finally:
                    self._clean_up()
                    if os.listdir(self.directory) == ["lock"]:
                        (self.directory / "lock").unlink()
        finally:
            with contextlib.suppress(OSError):  # it is empty if the first generation failed
                self.directory.rmdir()

    @property
    def host(self) -> HostRecord:
        return self.hosts.setdefault(get_host_name(), HostRecord())

    @property
    def uses_host_links(self) -> bool:
        return self.is_on_network or self._file_system is FileSystem.BIND_MOUNT

    @property
    def is_shared(self) -> bool:
        """Whether machines whose processes are invisible here may use the environment."""
        return self.is_on_network or len(self.hosts) > 1

    @property
    def is_migrating(self) -> bool:
        """Whether the public path is a directory, which is then the generation ORIGINAL_ID."""
        return self.public_path.is_dir() and not self.public_path.is_symlink()

    def get(self, generation_id: str) -> Prefix:
        is_public = generation_id == ORIGINAL_ID and self.is_migrating
        return Prefix(self.public_path if is_public else self.directory / generation_id, self.public_path)

    def get_id(self, generation: Prefix) -> str:
        return ORIGINAL_ID if generation.path == self.public_path else generation.path.name

    def get_current(self) -> Prefix:
        """Return the generation in service on this host. It does not exist if there is none."""
        return self._prefix.resolve_generation()

    def get_candidate(self) -> Optional[Prefix]:
        return self.get(self.host.candidate) if self.host.candidate in self.list_ids() else None

    def list_ids(self) -> list[str]:
        paths = (path for path in self.directory.glob("*") if _GENERATION_ID.fullmatch(path.name))
        ids = [path.name for path in paths if not path.is_symlink() and path.name != self._read_unfinished_id()]
        return sorted(ids + [ORIGINAL_ID] * (self.is_migrating and self.exists()))

    def list_labels(self) -> dict[str, str]:
        """Return the ID of the generation that each label refers to."""
        start = f"{self.public_path.name}@"
        links = (path for path in self.public_path.parent.glob("*@*") if path.name.startswith(start))
        targets = {path.name[len(start) :]: Path(os.readlink(path)) for path in links if path.is_symlink()}
        return {name: target.name for name, target in targets.items() if target.parent.name == self.directory.name}

    def get_label_link(self, label: str) -> Path:
        return self.public_path.with_name(f"{self.public_path.name}@{label}")

    def list_host_links(self) -> dict[str, str]:
        return {path.name: os.path.basename(os.readlink(path)) for path in self.directory.glob("hosts/*")}

    def list_unbound_jobs(self, assumes_idle: bool = False) -> list[int]:
        """Return the processes that may know only the public path. With `assumes_idle`, invisible uses do not count."""
        path = self.public_path
        return [item.pid for item in list_processes() if item.uses(path) or (not assumes_idle and item.may_use(path))]

    def write_link(self, link: Path, target: Path) -> None:
        """Point `link` at `target`, in one atomic step."""
        link.parent.mkdir(exist_ok=True)
        (self.temp_directory / "link").symlink_to(os.path.relpath(target, link.parent))
        os.replace(self.temp_directory / "link", link)

    def read_metadata(self, generation_id: str) -> GenerationMetadata:
        return GenerationMetadata(**read_document(self.directory / "metadata" / generation_id, METADATA_FORMAT) or {})

    def write_metadata(self, generation_id: str, metadata: GenerationMetadata) -> None:
        (self.directory / "metadata").mkdir(0o700, exist_ok=True)  # it names the users' files
        write_document(self.directory / "metadata" / generation_id, METADATA_FORMAT, vars(metadata), indent=None)

    @contextlib.contextmanager
    def create(self, generation_id: str) -> Iterator[Prefix]:
        """Yield a new, empty generation. Unless the block completes, it is deleted, by the next run after a crash."""
        generation, current = self.get(generation_id), self.get_current()
        (self.directory / "unfinished").symlink_to(generation_id)
        generation.path.unlink(missing_ok=True)  # the symlink of a collected generation with the same content
        generation.path.mkdir()
        if current.path.is_dir():  # the owner, mode and ACL that a user gave it
            shutil.copystat(current.path, generation.path)
            with contextlib.suppress(PermissionError):
                os.chown(generation.path, current.path.stat().st_uid, current.path.stat().st_gid)
        yield generation
        self.save()
        (self.directory / "unfinished").unlink()

    def delete(self, generation_id: str) -> None:
        """Leave a symlink, for the virtual environments, Jupyter kernels and RPATHs that have the generation's path."""
        path, has_served = self.get(generation_id).path, self.read_metadata(generation_id).has_served
        path.rename(self.temp_directory / generation_id)
        if has_served:
            self.write_link(path, self.public_path)
        (self.directory / "metadata" / generation_id).unlink(missing_ok=True)

    def prune_trees(self) -> None:
        self.tree_cache.prune({key for item in self.list_ids() for key in self.read_metadata(item).tree_keys})

    def apply_access(self, access: Access) -> None:
        for path in (*(self.get(item).path for item in self.list_ids()), get_unused_directory(self.directory).parent):
            if path.is_dir() and describe_access_changes(path, access):
                grant_write_access(path, access)
                apply_access(path, access)

    def plan_backups(self, *groups: Collection[str]) -> Backups:
        """Each of `groups` has the files of one generation, and gets the next backup directory unless it is empty."""
        pairs = zip(filter(None, groups), list_unused_directories(self.directory))
        return {str(self.public_path / name): str(directory / name) for names, directory in pairs for name in names}

    def create_backups(self, generation: Prefix, names: Collection[str]) -> Backups:
        backups, directory = self.plan_backups(names), get_unused_directory(self.directory)
        if names:
            for path in (directory.parent, directory):
                copy_directory(str(generation.path), str(path))
            link_files(generation.path, directory, names)
        return backups

    @property
    def _file_system(self) -> FileSystem:
        return get_file_system(self.public_path.parent)

    def _register_host(self, inventory_name: Optional[str]) -> None:
        """On a local file system, another host's record is this machine's under an earlier name, or an image's."""
        for name, record in list(self.hosts.items()):
            is_renamed = inventory_name is not None and record.inventory_name == inventory_name
            if name != get_host_name() and not self.is_on_network and (is_renamed or not self.uses_host_links):
                self.hosts.setdefault(get_host_name(), self.hosts.pop(name))
                with contextlib.suppress(FileNotFoundError):
                    (self.directory / "hosts" / name).replace(self._prefix.host_link)
        self.host.inventory_name = inventory_name or self.host.inventory_name

    def _read_unfinished_id(self) -> Optional[str]:
        marker = self.directory / "unfinished"
        return os.readlink(marker) if marker.is_symlink() else None

    def _clean_up(self) -> None:
        with contextlib.suppress(OSError):  # NFS cannot delete an open file; the next run tries again
            remove_tree(self.temp_directory)
        if generation_id := self._read_unfinished_id():
            if not (self.directory / generation_id).is_symlink():
                remove_tree(self.directory / generation_id)
            (self.directory / "metadata" / generation_id).unlink(missing_ok=True)
            (self.directory / "unfinished").unlink()
        for name in ("metadata", "trees"):
            with contextlib.suppress(OSError):
                (self.directory / name).rmdir()


def inspect_generations(
    prefix: Prefix, manifest: Optional[InstallManifest], in_place: Optional[bool]
) -> Optional[GenerationsInspection]:
    """Return None if the environment is to be updated in place. `in_place` is the task's option."""
    generations = Generations(prefix)
    if prefix.path == prefix.public_path and (
        in_place or not _can_migrate(prefix, manifest, is_requested=in_place is False)
    ):
        return None
    is_pending = generations.is_migrating and prefix.path != prefix.public_path
    return {
        "tree_keys": generations.tree_cache.list_keys(),
        "can_complete_migration": is_pending and not generations.list_unbound_jobs(),
    }


def _can_migrate(prefix: Prefix, manifest: Optional[InstallManifest], is_requested: bool) -> bool:
    """Return whether the public path can become a symlink."""
    path = prefix.path
    if not os.path.lexists(path):
        return True
    if path.is_symlink() or not os.access(path.parent, os.W_OK) or is_mount_point(path) or list_mount_points(path):
        return False
    if locate.is_base(prefix) or path.resolve() == Path.home().resolve():
        return False
    # On a network file system, jobs on other machines may run in the directory, and nothing here can tell.
    is_managed = bool(manifest and manifest["uses_lockfile"]) and get_file_system(path) is not FileSystem.NETWORK
    return is_requested or is_managed or not prefix.is_occupied()
