"""Fetch the packages of the private Python, for a host that has no usable one."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from ...module_utils._common import versions
from ...module_utils._common.cache import ArtifactRef
from ...module_utils._common.errors import FetchError
from .._ansible.context import TaskContext
from .._store.bundle.loader import load_bundle
from .._store.bundle.signatures import read_signers
from .._store.namespaces import Namespace
from .._store.store import ArtifactStore
from . import records
from .archives import Archives
from .channels import Channels
from .solver import Solver
from .target import Target

# The oldest system that conda-forge builds for, RHEL 7. A Python for it runs on every later one.
OLDEST_PLATFORM = {"glibc": "2.17", "kernel": "3.10"}

# The first is the one to solve. Stores and bundles of 0.1.0 have Python 3.12 under any of them.
_SPECS = [f"python>=3.{minor},<3.13" for minor in (9, 8, 7, 6)]


def fetch_python(context: TaskContext, platform: Mapping[str, str]) -> tuple[ArtifactRef, list[ArtifactRef]]:
    """Fetch micromamba and the packages of a Python for `platform`. The packages are in link order."""
    store = context.store
    host_target = Target.from_platform({**platform, "cuda": None})
    stored = _find_stored_solution(store, host_target)
    if store.offline:
        if (bundle := context.get_variable("stack_bundle")) and ((signers := read_signers(context)) or not stored):
            path = Path(bundle).expanduser().absolute()
            context.warn(*load_bundle(path, store, signers).list_warnings(path))
        stored = _find_stored_solution(store, host_target) or _raise_offline_error(host_target)
    spec, target = stored or (_SPECS[0], host_target)

    channels = Channels(["conda-forge"], context.settings, store, context.run_id)
    archives = Archives(store, channels)
    solution = store.get_or_create(
        Namespace.PRIVATE_PYTHON,
        [spec, target.label],
        lambda: {"records": records.sort_for_linking(Solver(channels, target, "strict").solve([spec], []))},
    )
    micromamba = archives.fetch_micromamba(channels.urls, target, ignore_cached_miss=True)
    if micromamba is None:
        raise FetchError(
            "Cannot install a private Python",
            f"conda-forge has no micromamba for {target.label}",
            "Add it to your mirror, or install Python on the host.",
        )
    return micromamba, archives.fetch(solution["records"])


def _find_stored_solution(store: ArtifactStore, host_target: Target) -> tuple[str, Target] | None:
    """Return the spec and target of a stored solution that runs on `host_target`."""
    portable = replace(host_target, glibc=min(host_target.glibc, OLDEST_PLATFORM["glibc"], key=versions.parse_version))
    for spec, target in itertools.product(_SPECS, (host_target, portable)):
        if store.get_value(Namespace.PRIVATE_PYTHON, [spec, target.label]):
            return spec, target
    return None


def _raise_offline_error(target: Target) -> NoReturn:
    raise FetchError(
        "Cannot install a private Python",
        f"the host has no Python 3.9 or newer, stack_offline is set, and the store has none for {target.label}",
        "Run gpufleet.stack.python_bundle on a connected machine, and pass its file here as stack_bundle.",
    )
