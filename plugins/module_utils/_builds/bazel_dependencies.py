"""Bazel's external dependencies: start from those of an earlier build on any host, and return the new ones.

Downloads with a checksum are in Bazel's repository cache. What git or pip fetched is not, so those repositories are
archived whole, and a later build overrides them.
"""

import contextlib
import os
import re
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from .build_context import BuildContext
from .fetch_log import list_uncached_fetchers


def create_repository_cache(context: BuildContext) -> Path:
    return context.create_cache_directory(f"bazel-downloads/{context.recipe['identity'][:16]}")


@contextlib.contextmanager
def share_downloads(context: BuildContext) -> Iterator[None]:
    """Fill the repository cache from the store, and afterwards archive it if it has grown."""
    directory, archive = create_repository_cache(context), context.work_directory / "bazel-downloads.tar"
    stored_count = 0
    if stored := context.params["downloads"]:
        with tarfile.open(context.cache.path(stored)) as tar:
            stored_count = sum(name.endswith("/file") for name in tar.getnames())
        context.run("extract Bazel's downloads", ["tar", "--no-same-owner", "-xf", tar.name, "-C", directory])
    yield
    if len(list(directory.glob("content_addressable/*/*/file"))) > stored_count:
        context.run("archive Bazel's downloads", ["tar", "-cf", archive, "-C", directory, "content_addressable"])
        context.result["downloads"] = context.cache.add(archive)


class Repositories:
    def __init__(self, context: BuildContext, output_user_root: Path) -> None:
        self._context, self._output_user_root = context, output_user_root
        self._stored, self._logs = context.create_directory("repositories"), context.create_directory("fetch-logs")
        if archive := context.params["repositories"]:
            argv = ["tar", "--no-same-owner", "-xf", context.cache.path(archive), "-C", self._stored]
            context.run("extract Bazel's repositories", argv)

    def get_flags(self, log_flags: Sequence[str]) -> list[str]:
        """Give each attempt a log of its own, since it does not repeat the fetches of the one before."""
        flags = [flag.format(log=self._logs / str(self._context.job_count)) for flag in log_flags]
        return flags + [f"--override_repository={path.name}={path}" for path in sorted(self._stored.iterdir())]

    def archive(self) -> None:
        """Add the fetched repositories to the job's result. What a module extension fetched can only be listed."""
        fetchers = {fetcher for log in self._logs.iterdir() for fetcher in list_uncached_fetchers(log)}
        extensions = {fetcher for fetcher in fetchers if fetcher.startswith("module extension")}
        self._context.result["unkept"] = sorted(extensions)
        names = sorted({re.split("[@: ]", fetcher)[-1] for fetcher in fetchers - extensions})
        fetched = [path for name in names for path in self._output_user_root.glob(f"*/external/{name}")]
        if not fetched:
            return
        archive = self._context.work_directory / "bazel-repositories.tar"
        with tarfile.open(archive, "w") as tar:
            for path in (*self._stored.iterdir(), *fetched):
                self._copy_symlink_targets(path.resolve())
                tar.add(path.resolve(), path.name)
        self._context.result["repositories"] = self._context.cache.add(archive)

    def _copy_symlink_targets(self, repository: Path) -> None:
        """Replace symlinks to the source and to other repositories, which the next build has at other paths."""
        for link in [path for path in repository.rglob("*") if path.is_symlink() and os.path.exists(path)]:
            target = link.resolve()
            is_relocatable = target.is_relative_to(repository) and not link.readlink().is_absolute()
            if self._context.work_directory.resolve() in target.parents and not is_relocatable:
                link.unlink()
                self._context.run(f"copy {link.name}", ["cp", "-RL", target, link])
