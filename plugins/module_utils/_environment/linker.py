"""Link trees into a prefix."""

import functools
import hashlib
import os
import shutil
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Optional

from .._common.errors import ConflictError
from .relocation import relocate_file
from .snapshot import MAX_PRIVATE_COPY_BYTES, get_installed_path, link_file
from .stamps import compute_stamp, read_stamp
from .tree import Tree


@dataclass
class LinkedTree:
    """The files that a tree has in a prefix, by their path relative to it."""

    stamps: dict[str, Optional[int]] = field(default_factory=dict)
    tree_paths: dict[str, str] = field(default_factory=dict)
    relocated_digests: dict[str, str] = field(default_factory=dict)


class Linker:
    """Of two packages that have one path, the later one wins, as in conda."""

    def __init__(self, root: Path, site_packages: str) -> None:
        self._root, self._site_packages = f"{root}/", site_packages
        self._prefix = os.fsencode(root)
        self._directories = {"": ""}  # each directory that exists, with symlinks resolved and a final slash
        self._owners: dict[str, LinkedTree] = {}
        self.empty_directories: list[str] = []

    def list_paths(self, tree: Tree) -> Iterator[str]:
        """Yield the path in the prefix of each file of `tree`."""
        for directory, files in tree.manifest.stamps.items():
            parent = os.path.join(self._map_directory(tree, directory), "")
            yield from (parent + name for name in files)

    def link(self, tree: Tree) -> LinkedTree:
        linked, copied = LinkedTree(), {*tree.manifest.placeholders, *tree.manifest.configuration}
        for directory in tree.manifest.empty_directories:
            self.empty_directories.append(self._create_directory(self._map_directory(tree, directory)).rstrip("/"))
        for directory, files in tree.manifest.stamps.items():
            source_parent = os.path.join(directory, "")
            parent = self._create_directory(self._map_directory(tree, directory))
            source = os.open(f"{tree.path}/{directory}", os.O_PATH)
            target = os.open(self._root + parent, os.O_PATH)
            try:
                for file_name, stamp in files.items():
                    tree_path, name = source_parent + file_name, parent + file_name
                    if tree_path in copied:
                        stamp = self._copy(tree, tree_path, name, linked)
                    else:
                        try:
                            os.link(file_name, file_name, src_dir_fd=source, dst_dir_fd=target, follow_symlinks=False)
                        except OSError:
                            stamp = self._replace(f"{tree.path}/{tree_path}", name)
                    if stamp is not None:
                        linked.stamps[name], linked.tree_paths[name], self._owners[name] = stamp, tree_path, linked
            finally:
                os.close(source)
                os.close(target)
        return linked

    def record_deletions(self, names: Collection[str]) -> None:
        """Record that the files `names` were deleted, and perhaps their directories."""
        for name in self._owners.keys() & names:
            self._owners.pop(name).stamps.pop(name, None)
        if names:
            self._directories = {"": ""}

    def unshare_files(self) -> Callable[[], None]:
        """Replace with a copy each file that another generation has too, so that a script can write into it.

        Return the function that links the unchanged copies again. Bytecode and large files are not copied.
        """
        copies: list[tuple[str, str, os.stat_result]] = []
        stash = f"{self._root}conda-meta/.partial-shared"
        os.mkdir(stash)
        for name in self._owners:
            path = self._root + name
            if name.endswith(".pyc") or not os.path.isfile(path) or os.path.islink(path):
                continue
            status = os.stat(path)
            if status.st_nlink > 2 and status.st_size <= MAX_PRIVATE_COPY_BYTES:
                original = f"{stash}/{len(copies)}"
                os.rename(path, original)
                shutil.copy2(original, path)
                copies.append((path, original, status))

        def share_files() -> None:
            for path, original, status in copies:
                actual = os.lstat(path) if os.path.lexists(path) else None
                if actual and (compute_stamp(actual), actual.st_mode) == (compute_stamp(status), status.st_mode):
                    os.replace(original, path)
            shutil.rmtree(stash)

        return share_files

    def _map_directory(self, tree: Tree, directory: str) -> str:
        return (
            get_installed_path(f"{directory}/", self._site_packages).strip("/")
            if tree.manifest.is_python
            else directory
        )

    def _create_directory(self, name: str) -> str:
        """Return `name` with symlinks resolved, such as lib64, and with a final slash."""
        if name not in self._directories:
            parent, _slash, last = name.rpartition("/")
            resolved = f"{self._create_directory(parent)}{last}/"
            try:
                os.mkdir(self._root + resolved)
            except FileExistsError as error:
                real_root, real_path = (f"{os.path.realpath(self._root + path)}/" for path in ("", resolved))
                if not real_path.startswith(real_root):
                    reason = f"it leads out of the prefix through a symlink, to {real_path}"
                    raise ConflictError(
                        f"Cannot write to {self._root}{name}", reason, "Remove the package that has it."
                    ) from error
                os.makedirs(real_path, exist_ok=True)
                resolved = real_path[len(real_root) :]
            self._directories[name] = resolved
        return self._directories[name]

    def _remove(self, name: str) -> bool:
        """Remove the file that an earlier package has at `name`. Return False if that is a directory, which stays."""
        try:
            os.unlink(self._root + name)
        except IsADirectoryError:
            return False
        except FileNotFoundError:
            return True
        if owner := self._owners.get(name):
            owner.stamps.pop(name, None)
        return True

    def _replace(self, source: str, name: str) -> Optional[int]:
        if not self._remove(name):
            return None
        link_file(source, self._root + name)
        return read_stamp(self._root + name)

    def _copy(self, tree: Tree, tree_path: str, name: str, linked: LinkedTree) -> Optional[int]:
        """Copy a file of `tree` to `name`, with the prefix in place of its placeholder."""
        source_path = f"{tree.path}/{tree_path}"
        if os.path.islink(source_path):
            return self._replace(source_path, name)
        if not self._remove(name):
            return None
        status, placeholder = os.stat(source_path), tree.manifest.placeholders.get(tree_path)
        opener = functools.partial(os.open, mode=status.st_mode & 0o777)
        with open(source_path, "rb") as source, open(self._root + name, "xb", opener=opener) as target:
            if placeholder:
                digest = hashlib.sha256()
                for chunk in relocate_file(source, placeholder[0], placeholder[1], self._prefix, name):
                    digest.update(chunk)
                    target.write(chunk)
                linked.relocated_digests[name] = digest.hexdigest()
            else:
                shutil.copyfileobj(source, target)
        # With the same mtime, bytecode that has the placeholder could be valid.
        os.utime(self._root + name, (time.time(), status.st_mtime + (2 if placeholder else 0)))
        return read_stamp(self._root + name)
