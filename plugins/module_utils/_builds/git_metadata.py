"""Give a build the git metadata from which a project derives its version and package data, without its history.

The controller adds METADATA_FILE to a source archive. From it, the builder creates a stub repository: empty commits,
the real tags, and the extracted files under the real commit's hash. `git describe` and `git ls-files` then print what
they print in the checkout, whichever tool runs them.
"""

import contextlib
import os
import shutil
from pathlib import Path
from typing import Any, Optional, TypedDict, cast

from .._common.files import read_document
from .._common.ownership import remove_tree
from .._common.process import run
from .source_trees import replace_temporarily

METADATA_FILE = ".gpufleet-git.json"
FORMAT = 1
_IDENTITY = "gpufleet <gpufleet@localhost>"
_INCLUDE_ALL_FILES = b"graft .\nglobal-exclude *.pyc\n"


class Tag(TypedDict):
    name: str
    date: str  # in git's raw format; empty for a lightweight tag
    distance: int  # the number of commits since the tag


class GitMetadata(TypedDict):
    commit: str
    abbrev: int
    date: str
    commit_count: int
    branch: Optional[str]
    dirty: bool
    tags: list[Tag]


def read_metadata_file(directory: Path) -> Optional[GitMetadata]:
    return cast(Optional[GitMetadata], read_document(directory / METADATA_FILE, FORMAT))


def create_stub_repository(directory: Path) -> contextlib.ExitStack:
    """Create the stub if `directory` has METADATA_FILE and no repository. Closing the result removes it again."""
    metadata = read_metadata_file(directory)
    with contextlib.ExitStack() as cleanup:
        if metadata and not (directory / ".git").exists():
            archival = _format_archival(metadata)
            # setuptools-scm reads this file on a host without git, and when its `root` is above `directory`.
            replace_temporarily(directory / ".git_archival.txt", lambda _: archival, cleanup)
            if shutil.which("git"):
                cleanup.callback(remove_tree, directory / ".git")
                _StubRepository(directory, metadata).create()
            else:  # select the package data that `git ls-files` would
                replace_temporarily(directory / "MANIFEST.in", lambda text: _INCLUDE_ALL_FILES + text, cleanup)
        return cleanup.pop_all()


def _format_archival(metadata: GitMetadata) -> bytes:
    versions = [tag for tag in metadata["tags"] if any(map(str.isdigit, tag["name"]))]
    nearest = min(reversed(versions), key=lambda tag: tag["distance"], default=None)
    name, distance = (nearest["name"], nearest["distance"]) if nearest else ("0.0", metadata["commit_count"])
    return f"node: {metadata['commit']}\ndescribe-name: {name}-{distance}-g{metadata['commit']}\n".encode()


class _StubRepository:
    def __init__(self, directory: Path, metadata: GitMetadata) -> None:
        self._directory, self._metadata = directory, metadata
        self._git_directory = directory / ".git"
        self._env = {
            **{name: None for name in os.environ if name.startswith("GIT_")},
            **dict.fromkeys(("HOME", "XDG_CONFIG_HOME"), os.devnull),  # no hooks, filters or signing keys
            **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME", "EMAIL"), "gpufleet"),
            **dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"@{metadata['date']}"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_DEFAULT_HASH": "sha1" if len(metadata["commit"]) == 40 else "sha256",
        }

    def create(self) -> None:
        commit, branch = self._metadata["commit"], self._metadata["branch"]
        self._git_directory.mkdir(0o700)  # its objects are copies of files that may be private
        self._run_git("init", "--template=")
        self._run_git("config", "core.abbrev", self._metadata["abbrev"])
        ancestors = self._create_ancestors()
        self._create_head_commit(ancestors[:1])
        self._create_tags([commit, *ancestors])
        if branch:
            self._run_git("symbolic-ref", "HEAD", f"refs/heads/{branch}")
        self._run_git("update-ref", *([] if branch else ["--no-deref"]), "HEAD", commit)
        if self._metadata["dirty"]:
            self._run_git("rm", "--cached", METADATA_FILE)

    def _create_ancestors(self) -> list[str]:
        """Return their hashes, newest first."""
        command = f"commit refs/stub\ncommitter {_IDENTITY} {self._metadata['date']}\ndata 0\n"
        self._run_fast_import([command] * (self._metadata["commit_count"] - 1))
        return self._run_git("rev-list", "--all").split()

    def _create_head_commit(self, parents: list[str]) -> None:
        self._run_git("add", "--all", "--force")
        options = [argument for parent in parents for argument in ("-p", parent)]
        stub, commit = self._run_git("commit-tree", self._run_git("write-tree"), *options), self._metadata["commit"]
        # git reads the replacement, but a ref may only point to an object whose file exists.
        stub_path, commit_path = (self._git_directory / "objects" / name[:2] / name[2:] for name in (stub, commit))
        commit_path.parent.mkdir(exist_ok=True)
        shutil.copyfile(stub_path, commit_path)
        self._run_git("update-ref", f"refs/replace/{commit}", stub)

    def _create_tags(self, commits: list[str]) -> None:
        annotated = "tag {name}\nfrom {commit}\ntagger {identity} {date}\ndata 0\n"
        lightweight = "reset refs/tags/{name}\nfrom {commit}\n"
        self._run_fast_import(
            [
                (annotated if tag["date"] else lightweight).format(
                    **tag, commit=commits[tag["distance"]], identity=_IDENTITY
                )
                for tag in self._metadata["tags"]
            ]
        )

    def _run_fast_import(self, commands: list[str]) -> None:
        with (self._git_directory / "commands").open("w+", encoding="utf-8") as stream:
            stream.write("\n".join(commands))
            stream.seek(0)
            self._run_git("fast-import", "--quiet", stdin=stream)

    def _run_git(self, *args: Any, **options: Any) -> str:
        result = run(["git", *args], self._env, cwd=self._directory, **options)
        summary = f"Cannot create the git metadata in {self._directory}"
        return result.check(summary, "Check the free disk space and the git installation.").strip()
