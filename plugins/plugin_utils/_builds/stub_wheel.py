"""An empty wheel with the metadata of one that is yet to be built, so that a bundle can hold its dependencies.

It is never installed: relock.py replaces it with the real wheel.
"""

import fnmatch
import re
from collections.abc import Mapping
from typing import Any

from packaging.version import InvalidVersion

from ...module_utils._builds.records import WheelRecipe
from ...module_utils._common.cache import ArtifactRef
from ...module_utils._common.errors import InputError
from .._pypi.stub_wheel import create_stub_wheel
from .._store.store import ArtifactStore
from .project import Project
from .sources import Source

_METADATA_FILES = ("pyproject.toml", "setup.cfg", "setup.py")


def add_stub_wheel(
    store: ArtifactStore, source: Source, recipe: WheelRecipe, defaults: Mapping[str, Any]
) -> ArtifactRef:
    """Add the stub to `store`. `defaults` has the user's values for the metadata that only a build determines."""
    declared = {} if _alters_metadata(store, recipe) else Project(store.path(source.fetch())).read_static_metadata()
    wheel = {**defaults, "version": defaults.get("version") or recipe["tag"], **declared}
    if unknown := [field for field in ("name", "version", "dependencies") if wheel.get(field) is None]:
        raise InputError(
            f"Cannot bundle {source.name}",
            f"only a build can tell its wheel's {' and '.join(unknown)}",
            "Build it once on a connected host of the same kind, with this store. Or set what is unknown: "
            "as `dependencies` in stack_pytorch_source, or under `bundle` in a wheel_build task.",
        )
    try:
        with store.create_temp_directory() as temp_directory:
            return store.add(create_stub_wheel(temp_directory, wheel["name"], wheel["version"], wheel["dependencies"]))
    except InvalidVersion as error:
        raise InputError(f"Cannot bundle {source.name}", str(error), "Write the version like 2.6.0.") from error


def _alters_metadata(store: ArtifactStore, recipe: WheelRecipe) -> bool:
    patches = [store.path(patch).read_text("utf-8", "replace") for patch in recipe["patches"]]
    patched = [name for text in patches for name in re.findall(r"^\+\+\+ [^/\s]+/(\S+)", text, re.MULTILINE)]
    edited = [edit["files"].removeprefix("**/") for edit in recipe["edits"]]
    return any(fnmatch.filter(_METADATA_FILES, pattern) for pattern in (*patched, *edited))
