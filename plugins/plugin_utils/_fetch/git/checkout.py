"""Read a directory on the controller with git. It may belong to another user, or have no repository."""

import ast
import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ....module_utils._builds.git_metadata import GitMetadata
from ....module_utils._common.process import ProcessResult
from ..._store.store import ArtifactStore
from .command import run_git
from .metadata import read_metadata

# Reading a checkout must not write to it, fetch into it, or run a command that its configuration names.
_READ_ONLY_OPTIONS = ("-c", "core.fsmonitor=", "-c", "core.quotePath=true")
_READ_ONLY_ENV = {"GIT_OPTIONAL_LOCKS": "0", "GIT_ALLOW_PROTOCOL": "none"}


@dataclass(frozen=True)
class Checkout:
    root: Path
    git_directory: Path

    @classmethod
    def find(cls, directory: Path) -> "Checkout | None":
        """Return the innermost checkout that contains `directory`, which has no symlinks in its path."""
        roots = (root for root in (directory, *directory.parents) if os.path.lexists(root / ".git"))
        return next((cls(root, root / ".git") for root in roots), None)

    @classmethod
    @contextlib.contextmanager
    def create_temporary(cls, root: Path) -> Iterator["Checkout"]:
        """Pair `root` with an empty repository, so that git applies its .gitignore and .gitattributes files."""
        with tempfile.TemporaryDirectory() as git_directory:
            run_git(Path(git_directory), "init", "--bare", "--template=")
            yield cls(root, Path(git_directory))

    def list_paths(self, path: Path) -> list[Path]:
        """Return the files and nested repositories in `path` that git does not ignore; none if git fails."""
        pathspec = f":(literal){path.relative_to(self.root)}"
        output = self._run_git("ls-files", "--cached", "--others", "--exclude-standard", "--", pathspec).stdout
        return [self.root / _unquote(line) for line in output.splitlines()]

    def is_lfs_file(self, path: Path) -> bool:
        return self._run_git("check-attr", "filter", "--", str(path)).stdout.endswith(": lfs\n")

    def read_metadata(self, store: ArtifactStore) -> GitMetadata | None:
        """Return None if the repository is unreadable or has no commit."""
        head = self._run_git("rev-parse", "HEAD", "--abbrev-ref", "HEAD")
        if head.returncode:
            return None
        commit, branch = head.stdout.split()
        metadata = read_metadata(store, self._read_output, commit)
        return {**metadata, "branch": None if branch == "HEAD" else branch, "dirty": self._is_dirty()}

    def _is_dirty(self) -> bool:
        status = ["status", "--porcelain", "--untracked-files=no"]
        if self.git_directory.stat().st_uid == os.geteuid():
            return bool(self._read_output(*status))
        # `status` would run the filter commands that the owner configured, here and in submodules.
        keys = self._run_git("config", "--name-only", "--get-regexp", r"^filter\.").stdout.splitlines()
        disable_filters = [option for key in keys for option in ("-c", f"{key}=")]
        return bool(self._read_output(*disable_filters, *status, "--ignore-submodules=dirty"))

    def _read_output(self, *args: str) -> str:
        return self._run_git(*args).check(f"Cannot read the git repository in {self.root}", "Check it with git fsck.")

    def _run_git(self, *args: str) -> ProcessResult:
        location = (f"--git-dir={self.git_directory}", f"--work-tree={self.root}")
        return run_git(self.root, *location, *_READ_ONLY_OPTIONS, *args, env=_READ_ONLY_ENV)


def list_unignored_files(directory: Path) -> list[Path]:
    """Return the files and symlinks in `directory` that git does not ignore, with those of nested repositories."""
    checkout = Checkout.find(directory)
    paths = checkout.list_paths(directory) if checkout else []
    # An unreadable repository still has .gitignore files. If the checkout ignores all of `directory`, use only its own.
    for root in dict.fromkeys([checkout.root if checkout else directory, directory]):
        if paths in ([], [directory]):
            with Checkout.create_temporary(root) as temporary:
                paths = temporary.list_paths(directory)
    return expand_repositories([path for path in paths if path != directory])


def expand_repositories(paths: list[Path]) -> list[Path]:
    """Replace each directory in the result of `list_paths` with its files, and drop deleted files."""
    return [
        file
        for path in paths
        for file in (list_unignored_files(path) if path.is_dir() and not path.is_symlink() else [path])
        if os.path.lexists(file)
    ]


def _unquote(line: str) -> str:
    """Decode a path that git quoted in C syntax, which preserves bytes that are not UTF-8."""
    return os.fsdecode(ast.literal_eval(f"b{line}")) if line.startswith('"') else line
