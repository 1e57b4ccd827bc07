"""The hosts' password, and the URL and certificate of the store's server and of each relay."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict, cast

from ...module_utils._common.files import lock_file, read_document, write_document
from ...module_utils._common.secrets import Secret
from ...module_utils._relays.client import Endpoint
from .._store.store import ArtifactStore

FORMAT = 1


class Registry(TypedDict):
    password: str
    server: Endpoint | None
    relays: dict[str, Endpoint]  # by the inventory's name


def get_registry_path(store: ArtifactStore) -> Path:
    return store.root / "relays" / "credentials.json"


def read_registry(path: Path) -> Registry | None:
    registry = cast("Registry | None", read_document(path, FORMAT))
    if registry:
        Secret(registry["password"])
    return registry


@contextlib.contextmanager
def edit_registry(store: ArtifactStore) -> Iterator[Registry]:
    """Yield the registry under a lock, and store it if the block changed it."""
    path = get_registry_path(store)
    with lock_file(store.root / "mutexes" / "relays"):
        stored = read_registry(store.overlay.get_read_path(path)) or Registry(password="", server=None, relays={})
        registry: Registry = {**stored, "relays": dict(stored["relays"])}
        yield registry
        if registry != stored:
            path = store.overlay.get_write_path(path)
            # An existing file keeps its permissions, with which its owner may have shared it.
            write_document(path, FORMAT, registry, mode=None if path.exists() else 0o600)
