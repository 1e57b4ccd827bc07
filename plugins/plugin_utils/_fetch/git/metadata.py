"""Read the metadata of module_utils/_builds/git_metadata.py from a repository, and add it to a source archive."""

import re
import shutil
import tarfile
from collections.abc import Callable
from pathlib import Path

from ....module_utils._builds.git_metadata import FORMAT, METADATA_FILE, GitMetadata, Tag
from ....module_utils._common.cache import ArtifactRef
from ....module_utils._common.files import write_document
from ..._store.namespaces import Namespace
from ..._store.store import ArtifactStore

BASE_MTIME = 946684800  # of archive members; zip, and so a wheel, cannot hold a date before 1980
PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_VERSION_TOOLS = re.compile(
    r"setuptools[-_](scm|git)|scm_version|hatch[-_]vcs|flit[-_]scm|vcs[-_]versioning|dynamic[-_]versioning"
    r"|versioneer|versioningit|dunamai|\bpbr\b|source\s*=\s*.(scm|vcs)\b",
    re.IGNORECASE,
)
_PARENT_LOOKUP = re.compile(r"\broot\W+\.\.|search_parent_directories|dynamic[-_]versioning|dunamai|\bpbr\b")


def uses_git_metadata(project_directory: Path, is_subdirectory: bool = False) -> bool:
    """Return whether the project derives its version from git; with `is_subdirectory`, from a repository above it."""
    paths = (project_directory / name for name in PROJECT_FILES)
    text = "\n".join(path.read_text("utf-8", "replace") for path in paths if path.is_file())
    if is_subdirectory and ((project_directory / "PKG-INFO").exists() or not _PARENT_LOOKUP.search(text)):
        return False  # an sdist or a copy, inside an unrelated checkout
    return bool(_VERSION_TOOLS.search(text))


def read_metadata(store: ArtifactStore, read_git: Callable[..., str], commit: str) -> GitMetadata:
    """Describe a clean, detached checkout of `commit`. `read_git` runs git and returns its output."""
    fields = "--format=%(refname:strip=2) %(objectname) %(taggerdate:raw)"
    listing = read_git("for-each-ref", f"--merged={commit}", "--sort=creatordate", fields, "refs/tags")

    def count_commits(revisions: str) -> int:
        return int(read_git("rev-list", "--count", revisions, "--"))

    def describe_commit() -> GitMetadata:
        short_hash, date = read_git("rev-list", "-1", "--date=raw", "--format=%h%n%cd", commit).splitlines()[1:]
        tags: list[Tag] = [
            {"name": name, "date": tagger_date, "distance": count_commits(f"{target}..{commit}")}
            for name, target, tagger_date in (line.split(" ", 2) for line in listing.splitlines())
        ]
        return GitMetadata(
            commit=commit,
            commit_count=count_commits(commit),
            abbrev=len(short_hash),
            date=date,
            tags=tags,
            branch=None,
            dirty=False,
        )

    return store.get_or_create(Namespace.GIT_METADATA, [commit, listing], describe_commit)


def add_metadata(store: ArtifactStore, archive: ArtifactRef, metadata: GitMetadata | None) -> ArtifactRef:
    """Return `archive`, or if there is `metadata`, a copy with METADATA_FILE."""
    if not metadata:
        return archive

    def append_metadata() -> ArtifactRef:
        with store.create_temp_directory() as temp_directory:
            copy = Path(shutil.copy(store.path(archive), temp_directory / archive["name"]))
            write_document(temp_directory / METADATA_FILE, FORMAT, dict(metadata))
            member = tarfile.TarInfo(METADATA_FILE)
            member.mtime = BASE_MTIME
            member.size = (temp_directory / METADATA_FILE).stat().st_size
            with tarfile.open(copy, "a") as tar, (temp_directory / METADATA_FILE).open("rb") as stream:
                tar.addfile(member, stream)
            return store.add(copy)

    return store.get_or_create(Namespace.GIT_ARCHIVES, [archive["sha256"], metadata], append_metadata)
