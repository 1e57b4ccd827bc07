"""The collection-wide variables that every action plugin obeys, in a role or alone."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._catalog.catalog import Catalog
from .._fetch.mirrors import Mirrors
from .overlay import NO_OVERLAY, Overlay
from .variables import parse_boolean

COLLECTION = Path(__file__).parents[3]
DEFAULT_ROOT = "~/gpufleet"


@dataclass(frozen=True)
class Settings:
    store: Path
    mirrors: Mirrors
    offline: bool = False
    cache_dir: str = "~/.cache/gpufleet"
    licenses: Any = False
    store_url: str | None = None
    overlay: Overlay = NO_OVERLAY
    catalog: Catalog = field(default_factory=Catalog)

    @classmethod
    def read(cls, variable: Callable[[str], Any]) -> "Settings":
        store = variable("stack_store") or os.environ.get("GPUFLEET_STORE") or "~/.local/share/gpufleet/store"
        catalog = Catalog(variable("stack_catalogue"))
        return cls(
            catalog=catalog,
            store=Path(store).expanduser().absolute(),
            mirrors=Mirrors(variable("stack_mirrors") or {}, catalog.extensions.get("upstreams")),
            offline=parse_boolean("stack_offline", variable("stack_offline")),
            cache_dir=variable("stack_cache_dir") or cls.cache_dir,
            licenses=variable("stack_accept_licenses"),
            store_url=variable("stack_store_url") or None,
        )


def accepts(licenses: Any, name: str) -> bool:
    """Whether `stack_accept_licenses`, which is a boolean, a name or a list of names, covers a licence."""
    given = licenses.split(",") if isinstance(licenses, str) else licenses
    if isinstance(given, list):
        return any(str(word).strip().lower() in (name, "true", "yes") for word in given)
    return given is True
