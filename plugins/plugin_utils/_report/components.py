"""The components that a report shows for each host, with their actual and planned versions."""

from collections.abc import Mapping
from typing import Any

from ...module_utils._common.versions import is_in_series, parse_version
from ...module_utils._state.host_state import EnvironmentState
from .._planner.stack.installed import list_nvidia_versions
from .drift import classify_drift
from .environments import get_package_versions
from .records import Component

NVIDIA = ("driver", "kernel_module", "cuda", "cudnn", "nccl")

# The conda or pip packages that give a component's version in an environment.
_PACKAGES = {
    "cuda": ("cuda-version", "cudatoolkit"),
    "cudnn": ("cudnn", "libcudnn"),
    "nccl": ("nccl",),
    "python": ("python",),
    "wmlce": ("powerai-release",),
    "pytorch": ("pytorch", "torch"),
    "tensorflow": ("tensorflow", "tensorflow-gpu", "tensorflow-base"),
    "caffe": ("caffe",),
    "snapml": ("snapml", "pai4sk"),
    "h2o": ("h2o", "h2o-py", "r-h2o"),
}


def compare_components(
    facts: Mapping[str, Any], plan: Mapping[str, Any] | None, envs: Mapping[str, EnvironmentState | None]
) -> dict[str, Component]:
    """Return NVIDIA's components, and each other one that is planned or installed."""
    # A Python in the user's packages overrides the plan's, so only the environment's specs constrain it.
    planned = {**plan["versions"], "python": None} if plan else {}
    prefix = plan["envs"][0]["prefix"] if plan and plan["envs"] and "powerai" not in plan else None
    env = envs.get(prefix or "")
    packages, system_versions = get_package_versions(env) if env else {}, list_nvidia_versions(facts)
    if loaded := facts["driver"]["version"]:  # it takes precedence over a driver that awaits a reboot
        system_versions["driver"] = [loaded]
    components = {}
    for name in dict.fromkeys((*NVIDIA, *_PACKAGES)):
        env_versions = [packages[package] for package in _PACKAGES.get(name, ()) if package in packages]
        if name in NVIDIA and (name not in _PACKAGES or (plan and plan["nvidia"][name])):
            components[name] = _compare(system_versions[name], planned.get(name), None, name != "kernel_module")
        elif name in NVIDIA and not env_versions:
            components[name] = _compare(system_versions[name], None, None, True)
        elif env_versions or planned.get(name):
            components[name] = _compare(env_versions, planned.get(name), prefix, prefix in envs)
    return components


def list_component_versions(env: EnvironmentState) -> dict[str, str]:
    """Return the version of each component that `env` has."""
    versions = get_package_versions(env)
    return {name: versions[item] for name, items in _PACKAGES.items() for item in reversed(items) if item in versions}


def _compare(installed: list[str], planned: str | None, env: str | None, can_be_missing: bool) -> Component:
    """Select the newest of `installed` that matches `planned`, or else the newest.

    Without `can_be_missing`, an empty `installed` means unknown, and is no drift.
    """
    matches = [
        version
        for version in installed
        if planned and (is_in_series(version, planned) if parse_version(planned) else version == planned)
    ]
    actual = max(matches or installed, key=parse_version, default=None)
    differs = planned and not matches and (can_be_missing or actual)
    return Component(found=actual, planned=planned, env=env, drift=classify_drift(actual, planned) if differs else None)
