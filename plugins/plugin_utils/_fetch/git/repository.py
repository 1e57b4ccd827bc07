"""Read a git repository from the controller, so that hosts need neither git nor access to it."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from ....module_utils._builds.git_metadata import GitMetadata
from ....module_utils._builds.source_trees import extract_tar
from ....module_utils._common.cache import ArtifactRef
from ....module_utils._common.errors import FetchError, StackError
from ....module_utils._common.files import data_digest
from ....module_utils._common.process import ProcessResult
from ....module_utils._common.secrets import strip_credentials
from ..._lock.fleet_lock import FleetLock
from ..._store.namespaces import Namespace
from ..._store.store import ArtifactStore
from ..source_directory import SourceDirectory, is_setuptools_output, list_files, pack_files
from .command import run_git
from .credentials import GitCredentials
from .metadata import PROJECT_FILES, read_metadata, uses_git_metadata

_FETCH_ADVICE = "Check the URL, the ref and the controller's access, or redirect the URL in stack_mirrors."
_EXPORT_VERSION = 2  # release 0.1.0 stored exports under the commit alone, and with Git LFS pointers


class Revision(NamedTuple):
    commit: str
    ref: str | None = None
    tags: str | None = None  # the digest of the repository's tags when `ref` was resolved
    is_stale: bool = False  # the server was unreachable


class CommitInfo(TypedDict):
    metadata_users: list[str]  # the project directories that need git metadata
    matches_old_export: bool  # false if release 0.1.0 may have exported other files


class Repository:
    def __init__(self, store: ArtifactStore, url: str) -> None:
        self._store = store
        self._credentials = GitCredentials()
        self._url = self._credentials.strip(store.mirrors.redirect(url))
        self.name = strip_credentials(url)

    def resolve_ref(self, ref: str, fleet_lock: FleetLock, warn: Callable[[str], None]) -> Revision:
        """Query the server once per run, so that a push during the run cannot give hosts different commits."""
        if re.fullmatch("[0-9a-f]{40}", ref):
            return Revision(ref)
        key = [self.name, ref]
        previous = self._store.get_value(Namespace.GIT_COMMITS, key)

        def query_server() -> dict[str, Any]:
            if previous and self._store.offline:
                return previous
            try:
                return self._list_remote(ref)
            except StackError as error:
                if not previous:
                    raise
                warn(f"{error.summary}: using the last known commit {previous['commit']} for ref='{ref}'.")
                return dict(previous, is_stale=True)

        entry = fleet_lock.build_entry("git", f"{self.name}@{ref}", Namespace.GIT_COMMITS, key, is_refresh=True)
        current = fleet_lock.resolve(entry, query_server)
        if "is_stale" in current:
            fleet_lock.discard(entry)
        return Revision(current["commit"], ref, current.get("tags"), "is_stale" in current)

    def export_commit(self, commit: str) -> ArtifactRef:
        """Return an archive of the commit's files, with those of its submodules."""
        return self._store.get_or_create(
            Namespace.GIT_ARCHIVES, [commit, _EXPORT_VERSION], lambda: self._create_export(commit)[0]
        )

    def inspect_commit(self, commit: str) -> CommitInfo:
        """Return what a build's key needs to know of `commit`. The result outlasts a pruned export."""

        def export_commit() -> CommitInfo:
            archive, info = self._create_export(commit)
            self._store.put_value(Namespace.GIT_ARCHIVES, [commit, _EXPORT_VERSION], archive)
            return info

        return self._store.get_or_create(Namespace.GIT_COMMIT_INFO, commit, export_commit)

    def get_metadata(self, revision: Revision, subdirectory: str = ".") -> GitMetadata | None:
        """Return None if the project in `subdirectory` needs no git metadata, or if only the server has it."""
        if str(Path(subdirectory)) not in self.inspect_commit(revision.commit)["metadata_users"]:
            return None
        key = [revision.commit, revision.ref, revision.tags]
        if self._store.offline or revision.is_stale:
            return self._store.get_value(Namespace.GIT_METADATA, key)
        return self._store.get_or_create(Namespace.GIT_METADATA, key, lambda: self._fetch_metadata(revision))

    def _list_remote(self, ref: str) -> dict[str, str]:
        with self._store.create_temp_directory() as directory:
            self._init_repository(directory)
            output = self._read_output(directory, "ls-remote", "origin", ref, f"{ref}^{{}}", "refs/tags/*")
        commits = {name: commit for commit, name in map(str.split, output.splitlines())}
        tags = data_digest({name: commit for name, commit in commits.items() if name.startswith("refs/tags/")})
        for name in (f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", f"{ref}^{{}}", ref):
            if name in commits:
                return {"commit": commits[name], "tags": tags}
        raise FetchError(
            f"Cannot get '{ref}' from {self.name}", "it has no such ref", "Name a branch, a tag or a full commit hash."
        )

    def _fetch_metadata(self, revision: Revision) -> GitMetadata:
        with self._store.create_temp_directory() as directory:
            self._init_repository(directory)
            self._fetch_branches(directory, "--filter=tree:0")
            self._run_git(directory, "fetch", "origin", revision.commit)  # in case it is on no branch
            is_branch = not self._run_git(directory, "show-ref", f"refs/remotes/origin/{revision.ref}").returncode
            metadata = read_metadata(self._store, functools.partial(self._read_output, directory), revision.commit)
        return {**metadata, "branch": revision.ref if is_branch else None}

    def _create_export(self, commit: str) -> tuple[ArtifactRef, CommitInfo]:
        """Return the results of `export_commit` and `inspect_commit`."""
        with self._store.create_temp_directory() as temp_directory:
            tree = temp_directory / "old"
            if old_export := self._store.get_value(Namespace.GIT_ARCHIVES, commit):
                extract_tar(self._store.path(old_export), tree)
            is_reused = old_export and not _select_files(tree).find_lfs_pointer()
            if not is_reused:
                tree = temp_directory / "new"
                self._check_out(tree, commit)
            source = _select_files(tree)
            if pointer := source.find_lfs_pointer():
                raise FetchError(
                    f"Cannot read {self.name}",
                    f"{pointer} is stored in Git LFS, and git checked out only its pointer",
                    "Install git-lfs on the controller, run `git lfs install`, and unset GIT_LFS_SKIP_SMUDGE.",
                )
            pack_files(tree, source.files.values(), temp_directory / "source.tar")
            archive = self._store.add(temp_directory / "source.tar")
            projects = {path.parent for path in source.files.values() if path.name in PROJECT_FILES}
            return archive, {
                "metadata_users": sorted(str(path.relative_to(tree)) for path in projects if uses_git_metadata(path)),
                "matches_old_export": archive == old_export if old_export else _matches_old_export(tree),
            }

    def _check_out(self, tree: Path, commit: str) -> None:
        tree.mkdir()
        self._init_repository(tree)
        if self._run_git(tree, "fetch", "--depth=1", "origin", commit).returncode:  # not every server allows that
            self._fetch_branches(tree)
        self._read_output(tree, "checkout", "--detach", commit)
        self._check_out_submodules(tree)

    def _check_out_submodules(self, tree: Path) -> None:
        """URLs are read after the checkout, from this commit's own .gitmodules."""
        self._read_output(tree, "submodule", "init")
        entries = self._run_git(tree, "config", "--local", "--null", "--get-regexp", r"^submodule\..*\.url$").stdout
        for key, url in re.findall("(.*?)\n(.*?)\0", entries):
            self._read_output(tree, "config", key, self._credentials.strip(self._store.mirrors.redirect(url)))
        # Only a repository on the controller may point at others there.
        options = ["-c", "protocol.file.allow=always"] if self._url.startswith(("/", "file:")) else []
        self._read_output(tree, *options, "submodule", "update")
        for path in re.findall("(?:^|\0)160000 [^\t]*\t([^\0]*)", self._read_output(tree, "ls-files", "-z", "--stage")):
            if (tree / path / ".git").exists():  # not so with `update = none`
                self._check_out_submodules(tree / path)

    def _init_repository(self, directory: Path) -> None:
        self._read_output(directory, "init")
        self._read_output(directory, "config", "remote.origin.url", self._url)

    def _fetch_branches(self, directory: Path, *options: str) -> None:
        self._read_output(directory, "fetch", *options, "--tags", "origin", "+refs/heads/*:refs/remotes/origin/*")

    def _read_output(self, directory: Path, *args: str) -> str:
        return self._run_git(directory, *args).check(f"Cannot read {self.name}", _FETCH_ADVICE)

    def _run_git(self, directory: Path, *args: str) -> ProcessResult:
        if self._store.offline:
            reason = "it is not in the store, and stack_offline is set"
            raise FetchError(f"Cannot read {self.name}", reason, "Run once without stack_offline.")
        return run_git(directory, *args, env=self._credentials.get_environment())


def _select_files(tree: Path) -> SourceDirectory:
    files = {str(path.relative_to(tree)): path for path in list_files(tree)}
    return SourceDirectory.select(tree, files)


def _matches_old_export(tree: Path) -> bool:
    return not any(
        is_setuptools_output(tree, str(path.relative_to(tree)))
        or (path.name == ".gitattributes" and path.is_file() and b"filter=lfs" in path.read_bytes())
        for path in list_files(tree)
    )
