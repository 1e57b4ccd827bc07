"""OS packages for the air gap. For each host and operation, the store keeps a repository of the missing packages."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, cast

from ...module_utils._common.cache import ArtifactRef
from ...module_utils._common.errors import FetchError
from ...module_utils._facts.records import HostFacts
from ...module_utils._os_packages.offline import OfflineRepository, PackageState
from ...module_utils._os_packages.selection import matches_version
from .._ansible.context import TaskContext
from .._store.namespaces import Namespace
from .state import load_package_state

if TYPE_CHECKING:
    from .downloader import PackageDownloader

# Alternative package names, and the version that one of them must have.
type PackageRequirement = tuple[Sequence[str], str | None]


class _StoredRepository(TypedDict):
    files: OfflineRepository
    offers: list[tuple[str, str | None]]  # the packages that were requested or are installed


class OfflineStore:
    def __init__(self, context: TaskContext, repository_id: Any) -> None:
        """`repository_id` distinguishes the repositories of one host, and must be the same in every run."""
        self._context = context
        self._key = [context.image_name or context.host_name, repository_id]

    def get_repository(self) -> OfflineRepository:
        """Return the stored repository if the run is offline. If it is empty, the host uses its own repositories."""
        return self._load()["files"] if self._context.settings.offline else {}

    def prefetch(
        self,
        request: Any,
        requirements: Iterable[PackageRequirement],
        installers: Iterable[ArtifactRef],
        download: "Callable[[PackageDownloader], None]",
    ) -> None:
        """Build the repository with `download`, once for all hosts with equal package state and `request`.

        `installers` are package files that contain a repository. Offline, only verify the `requirements`.
        """
        store, facts = self._context.store, self._context.facts
        if self._context.settings.offline:
            self._verify(requirements)
            return
        state = load_package_state(self._context)
        key = [facts["machine"], facts["kernel"], state, request]
        repository = store.get_or_create(
            Namespace.RESOLVED_OFFLINE_REPOSITORIES, key, lambda: self._build(state, installers, download)
        )
        store.put_value(Namespace.OFFLINE_REPOSITORIES, self._key, repository)

    def _build(
        self, state: PackageState, installers: Iterable[ArtifactRef], download: "Callable[[PackageDownloader], None]"
    ) -> _StoredRepository:
        from .apt_downloader import AptDownloader
        from .dnf_downloader import DnfDownloader

        store, facts = self._context.store, cast(HostFacts, self._context.facts)
        downloader_type = AptDownloader if facts["os"]["family"] == "debian" else DnfDownloader
        with store.create_temp_directory() as root:
            downloader = downloader_type(root, facts, state, store.mirrors)
            for blob in installers:
                downloader.install_file(store.path(blob))
            download(downloader)
            directory = downloader.build_repository()
            paths = sorted(filter(Path.is_file, directory.rglob("*")))
            files = {str(path.relative_to(directory)): store.add(path) for path in paths}
            return {"files": files, "offers": [*downloader.requested, *downloader.list_installed().items()]}

    def _load(self) -> _StoredRepository:
        stored: _StoredRepository | None = self._context.store.get_value(Namespace.OFFLINE_REPOSITORIES, self._key)
        return stored or {"files": {}, "offers": []}

    def _verify(self, requirements: Iterable[PackageRequirement]) -> None:
        available = self._load()["offers"]
        missing = [
            f"{names[0]} {expected or ''}".strip()
            for names, expected in requirements
            if not any(
                name in names and (not expected or matches_version(version or "", expected))
                for name, version in available
            )
        ]
        if missing:
            raise FetchError(
                f"Cannot get {', '.join(missing)}",
                "the bundle has no such OS package for this host, and stack_offline is set",
                "Create the bundle again with this host and these settings.",
            )
