"""The requirements of an isolated build, resolved once on the controller."""

from typing import Any

from ...module_utils._builds.records import BuildTarget, WheelRecipe
from ...module_utils._common.cache import ArtifactRef
from ...module_utils._common.files import data_digest
from ...module_utils._common.secrets import build_cache_key
from .._ansible.context import TaskContext
from .._conda.target import Target
from .._pypi.interpreter import Interpreter
from .._pypi.pip_request import PipRequest
from .._pypi.pip_resolver import PipResolver
from .._pypi.pip_sources import PipSources
from .._store.namespaces import Namespace
from .build_cache import get_dependency_key
from .project import Project
from .sources import Source


def describe_interpreter(version: str, target: BuildTarget) -> Interpreter:
    return Interpreter(version, target["python"], Target(target["machine"], target["glibc"], kernel=""))


def resolve_build_requirements(
    context: TaskContext, source: Source, recipe: WheelRecipe, python_version: str, target: BuildTarget
) -> list[ArtifactRef]:
    """Return the files to install.

    They are stored by request, so that later builds use the same versions, and by recipe, since a bundle knows only
    the series of a host's Python.
    """
    store, python, request = context.store, describe_interpreter(python_version, target), PipRequest()

    def resolve_request() -> dict[str, Any]:
        entries = PipResolver(store, request, python).resolve({})
        indirect = [requirement for entry in entries for requirement in entry.get("build_requires", [])]
        by_name = {entry["name"]: entry for entry in (*indirect, *entries)}
        return {"files": [PipSources(store, request).fetch(entry) for entry in by_name.values()]}

    def resolve_recipe() -> dict[str, Any]:
        declared = Project(store.path(source.fetch())).build_requirements
        request.add(["pip", "wheel", *declared, *recipe["requires"]], context.base_directory)
        key = [build_cache_key(request.get_identity()), repr(python)]
        return store.get_or_create(Namespace.BUILD_REQUIREMENTS, key, resolve_request)

    recipe_key = get_dependency_key(data_digest(recipe), target)
    return list(store.get_or_create(Namespace.BUILD_TOOLS, recipe_key, resolve_recipe)["files"])
