"""The store's records of finished builds, and the rule for which of them a host may use."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

from ...module_utils._builds.artifact_directory import get_project_name, is_valid_artifact
from ...module_utils._builds.records import BuildRecord, BuildTarget
from ...module_utils._common.cache import ArtifactRef
from ...module_utils._common.files import data_digest
from .._store.namespaces import Namespace
from .._store.store import ArtifactStore


@dataclass(frozen=True)
class BuildSpec:
    """The build that one host requires.

    `recipe`, a digest, and `target` must be equal. A tool that the host lacks is None, and matches any version. A
    build may have more `capabilities` than required.

    `extra_inputs` must be equal too. It has what release 0.1.0 left out of the key or built wrongly, and is empty for
    the builds of that release that are right. `built_packages` are wheels from `dest` that the build's Python has.
    Installing one invalidates no build, but replacing one invalidates those that could import it.
    """

    recipe: str
    target: BuildTarget = field(default_factory=BuildTarget)
    tools: dict[str, str | None] = field(default_factory=dict)
    capabilities: list[str] = field(default_factory=list)
    cpu: str | None = None
    extra_inputs: dict[str, Any] = field(default_factory=dict)
    built_packages: list[str] = field(default_factory=list)

    @property
    def key(self) -> str:
        """A digest that is equal on the hosts that would run the same build."""
        return data_digest([self.recipe, self.target, self.tools, self.extra_inputs, self.built_packages])

    def accepts(self, build: BuildRecord) -> bool:
        return (
            (build["recipe"], build["target"]) == (self.recipe, self.target)
            and build.get("extra_inputs", {}) == self.extra_inputs
            and set(build.get("built_packages", [])) <= set(self.built_packages)
            and all(version in (None, build["tools"].get(tool, "")) for tool, version in self.tools.items())
            and set(self.capabilities) <= set(build["capabilities"])
            and build["cpu"] in (None, self.cpu)
        )

    def create_record(self, artifact: ArtifactRef, capabilities: list[str], is_native: bool = False) -> BuildRecord:
        project = get_project_name(artifact["name"])
        return {
            "artifact": {"sha256": artifact["sha256"], "name": artifact["name"]},
            "recipe": self.recipe,
            "target": self.target,
            "tools": self.tools,
            "capabilities": capabilities,
            "cpu": self.cpu if is_native else None,
            "extra_inputs": self.extra_inputs,
            "built_packages": [name for name in self.built_packages if get_project_name(name) != project],
        }


def get_python_series(abi: str) -> str:
    """Return 3.6 for cp36m, and 3.13t for cp313t."""
    return re.sub(r"cp(\d)(\d+t?).*", r"\1.\2", abi)


def get_dependency_key(recipe: str, target: BuildTarget) -> list[str]:
    """Return a key that is equal for builds that fetch the same dependencies, whatever their compilers and GPUs."""
    return [recipe, target["machine"], target["glibc"], get_python_series(target.get("python", ""))]


class BuildCache:
    """Each build is a separate record, with no index, so neither a lost artifact nor a bundle hides another."""

    def __init__(self, store: ArtifactStore) -> None:
        self._store = store

    def find(self, spec: BuildSpec) -> BuildRecord | None:
        return next(iter(self._select(spec.accepts)), None)

    def list_for_platform(self, recipe: str, platform: BuildTarget) -> list[BuildRecord]:
        """Return the builds that a host on `platform` may be able to use, which adds them to a bundle."""
        return self._select(lambda build: build["recipe"] == recipe and platform.items() <= build["target"].items())

    def add(self, build: BuildRecord) -> BuildRecord:
        self._store.put_value(Namespace.BUILDS, data_digest(build), build)
        return build

    def _select(self, predicate: Callable[[BuildRecord], bool]) -> list[BuildRecord]:
        """Return the matching builds whose artifact is in the store, newest first."""
        builds = cast("list[BuildRecord]", self._store.list_values(Namespace.BUILDS))
        matches = (build for build in builds if is_valid_artifact(build["artifact"]) and predicate(build))
        return [build for build in matches if self._store.get_value(Namespace.BUILDS, data_digest(build))]
