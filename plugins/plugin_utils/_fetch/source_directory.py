"""Select, hash and pack the files of a source directory on the controller."""

import os
import re
import shutil
import stat
import tarfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ...module_utils._builds.git_metadata import GitMetadata
from ...module_utils._common.cache import ArtifactRef
from ...module_utils._common.errors import InputError
from ...module_utils._common.files import data_digest, file_digest
from .._store.namespaces import Namespace
from .._store.store import ArtifactStore
from .git.checkout import Checkout, expand_repositories, list_unignored_files
from .git.metadata import BASE_MTIME, uses_git_metadata

MAX_DIRECTORY_BYTES = 2 << 30
_MTIME_GAP_SECONDS = 0.5  # one checkout or copy writes its files at shorter intervals
_GENERATED = re.compile(r"(^|/)(__pycache__|\.git|\.hg|\.svn|\.venv|\.tox|[^/]*\.egg-info)(/|$)")
_SETUPTOOLS_OUTPUT = re.compile(r"(.*/|)build/(lib|(lib|temp|bdist)\.[^/]+|scripts-[\d.]+)/")
_OTHER_BACKEND = re.compile(r"""^\s*build-backend\s*=\s*["'](?!setuptools)""", re.MULTILINE)
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"


@dataclass(frozen=True)
class SourceDirectory:
    """`files` maps each name in the archive to the file that has its content."""

    root: Path
    files: Mapping[str, Path]

    @classmethod
    def scan(cls, directory: Path, excluded: Collection[Path] = ()) -> "SourceDirectory":
        """Select all files but those in `excluded`, those that git ignores, and the outputs of earlier builds."""
        root = directory.resolve()
        paths = list_unignored_files(root) if shutil.which("git") else _list_files_without_git(root)
        skipped = [path for path in map(Path.resolve, excluded) if root in path.parents]
        selected = (path for path in paths if not any(map(path.is_relative_to, skipped)))
        return cls.select(root, {name: file for path in selected for name, file in _follow_symlink(root, path).items()})

    @classmethod
    def select(cls, root: Path, files: Mapping[str, Path]) -> "SourceDirectory":
        names = [name for name in files if not (_GENERATED.search(name) or is_setuptools_output(root, name))]
        if sum(files[name].lstat().st_size for name in names) > MAX_DIRECTORY_BYTES:
            reason = f"it holds more than {MAX_DIRECTORY_BYTES >> 30} GiB"
            raise InputError(f"Cannot send {root}", reason, "Move data out of it, or list the data in .gitignore.")
        return cls(root, {name: files[name] for name in sorted(names, key=lambda name: name.split("/"))})

    def compute_digest(self) -> str:
        def describe_file(path: Path) -> list[object]:
            return [os.readlink(path)] if path.is_symlink() else [file_digest(path), os.access(path, os.X_OK)]

        return data_digest({name: describe_file(path) for name, path in self.files.items()})

    def read_git_metadata(self, store: ArtifactStore) -> GitMetadata | None:
        """Return None unless the project derives its version from a checkout that contains it."""
        checkout = Checkout.find(self.root)
        if not checkout or not uses_git_metadata(self.root, is_subdirectory=checkout.root != self.root):
            return None
        return checkout.read_metadata(store)

    def compute_tags_digest(self, store: ArtifactStore) -> str | None:
        """Identify the tags from which the project derives its version.

        The commit is left out, since committing a lock beside the project would make that lock outdated.
        """
        metadata = self.read_git_metadata(store)
        return data_digest(sorted(tag["name"] for tag in metadata["tags"]))[:16] if metadata else None

    def find_lfs_pointer(self) -> str | None:
        """Return the name of a file whose content is still in Git LFS."""
        names = [name for name, path in self.files.items() if _is_lfs_pointer(path)]
        if not names:
            return None
        with Checkout.create_temporary((Checkout.find(self.root) or self).root) as checkout:
            return next((name for name in names if checkout.is_lfs_file(self.files[name])), None)

    def store_archive(self, store: ArtifactStore, digest: str) -> ArtifactRef:
        """Pack the files, whose `compute_digest` is `digest`. No mode is wider in the archive than here."""
        modes = self._read_modes()

        def create_archive() -> ArtifactRef:
            if pointer := self.find_lfs_pointer():
                reason = f"{pointer} is a Git LFS pointer, not the file's content"
                raise InputError(f"Cannot send {self.root}", reason, "Run `git lfs pull` in that directory.")
            with store.create_temp_directory() as temp_directory:
                archive = temp_directory / "source.tar"
                members = {name: self.files.get(name) or (self.root / name).resolve() for name in modes}
                _write_tar(archive, members, modes, _rank_mtimes(self.files))
                archive.chmod(0o644 if all(mode & stat.S_IROTH for mode in modes.values()) else 0o600)
                return store.add(archive)

        return store.get_or_create(Namespace.DIRECTORY_ARCHIVES, [digest, modes], create_archive)

    def _read_modes(self) -> dict[str, int]:
        """Return the mode of each file, and of each subdirectory that is not open to all users."""
        directories = {str(parent) for name in self.files for parent in Path(name).parents[:-1]}
        modes = {name: (self.root / name).stat().st_mode & 0o755 | 0o700 for name in sorted(directories)}
        private = {name: mode if mode & stat.S_IXOTH else mode & 0o750 for name, mode in modes.items() if mode != 0o755}
        return private | {name: path.lstat().st_mode & 0o755 for name, path in self.files.items()}


def list_files(directory: Path) -> list[Path]:
    """Return the files and symlinks in `directory`, outside any .git directory."""
    paths = []
    for parent, directories, names in directory.walk():
        directories[:] = [name for name in directories if name != ".git"]
        paths += [parent / name for name in names]
    return paths


def is_setuptools_output(root: Path, name: str) -> bool:
    """setuptools puts all of build/lib into a wheel, including outdated and deleted modules."""
    match = _SETUPTOOLS_OUTPUT.match(name)
    if not match:
        return False
    setup, pyproject = (root / match[1] / file_name for file_name in ("setup.py", "pyproject.toml"))
    return setup.exists() or (pyproject.exists() and not _OTHER_BACKEND.search(pyproject.read_text("utf-8", "replace")))


def pack_files(directory: Path, paths: Iterable[Path], target: Path) -> None:
    """Pack files whose modes and times carry no information, so that equal content gives equal bytes."""
    members = {str(path.relative_to(directory)): path for path in paths}
    modes = {name: 0o755 if path.lstat().st_mode & stat.S_IXUSR else 0o644 for name, path in members.items()}
    _write_tar(target, members, modes, {})


def _write_tar(target: Path, members: Mapping[str, Path], modes: Mapping[str, int], mtimes: Mapping[str, int]) -> None:
    def set_attributes(member: tarfile.TarInfo) -> tarfile.TarInfo:
        mtime = mtimes.get(member.name, BASE_MTIME)
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=mtime, mode=modes[member.name], deep=False)

    with tarfile.open(target, "w") as archive:
        for name, path in members.items():
            archive.add(path, name, recursive=False, filter=set_attributes)


def _rank_mtimes(files: Mapping[str, Path]) -> dict[str, int]:
    """Keep the order of edits, from which make and Cython tell that a generated file is outdated."""
    mtimes, rank, previous = {}, BASE_MTIME, None
    for mtime, name in sorted((path.lstat().st_mtime, name) for name, path in files.items()):
        if previous is not None and mtime - previous > _MTIME_GAP_SECONDS:
            rank += 1
        mtimes[name], previous = rank, mtime
    return mtimes


def _list_files_without_git(directory: Path) -> list[Path]:
    paths = list_files(directory)
    if Checkout.find(directory) or any(path.name == ".gitignore" for path in paths):
        reason = "the controller has no git, which is needed to leave out the files that git ignores"
        raise InputError(f"Cannot send {directory}", reason, "Install git on the controller.")
    return paths


def _follow_symlink(root: Path, path: Path) -> dict[str, Path]:
    """Return `path` by its name, unless it is a relative link from `root` to another part of the same checkout.

    Such a link would dangle on the host, so the files that it points to replace it.
    """
    name = str(path).removeprefix(f"{root}/")  # relative_to would double the time of a scan
    if path.is_symlink() and not path.readlink().is_absolute() and (checkout := Checkout.find(root)):
        target = Path(os.path.realpath(path))
        is_outside = not (target.is_relative_to(root) or root.is_relative_to(target))
        if is_outside and target.is_relative_to(checkout.root) and (paths := checkout.list_paths(target)):
            return {str(name / file.relative_to(target)): file for file in expand_repositories(paths)}
    return {name: path}


def _is_lfs_pointer(path: Path) -> bool:
    return not path.is_symlink() and path.stat().st_size < 1024 and path.read_bytes().startswith(_LFS_POINTER)
