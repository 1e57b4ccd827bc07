"""Parse the version options of a profile, and derive the components that they require."""

import re
from collections.abc import Mapping
from typing import Any

from ansible.module_utils.parsing.convert_bool import BOOLEANS_FALSE

from ....module_utils._common.errors import ParameterError, suggest_choice
from .releases import COMPONENTS, Releases
from .rules import FRAMEWORKS

AUTO, KEEP, NONE = "auto", "keep", "none"
BUILDS = ("prebuilt", "source", "vendor")

# For each component that the user set: a version, AUTO, KEEP or NONE.
Pins = Mapping[str, str]


def parse_pins(options: Mapping[str, Any], releases: Mapping[str, Releases]) -> dict[str, str]:
    return {name: _parse_pin(options[name], releases[name]) for name in COMPONENTS if options[name] is not None}


def list_builds(pins: Pins, build: Any) -> list[str | None]:
    if build not in (AUTO, *BUILDS):
        raise ParameterError("stack_build", build, "a build type", suggest_choice(str(build), (AUTO, *BUILDS)))
    if pins.get("wmlce", NONE) != NONE or build == "vendor":
        return ["vendor"]
    if all(pins.get(name, NONE) == NONE for name in FRAMEWORKS):
        return [None]
    return ["prebuilt", "source"] if build == AUTO else [build]


def list_required_components(pins: Pins, build: str | None, has_gpu: bool, host_cuda: bool) -> list[str]:
    """Return the pinned components and their dependencies, without those that are pinned to `none`."""
    components = {name for name, pin in pins.items() if pin != NONE}

    def require(condition: Any, *names: str) -> None:
        components.update(name for name in names if condition and pins.get(name) != NONE)

    libraries = components & {"cudnn", "nccl"}
    require(build, "python")
    require(has_gpu and (libraries or build in ("prebuilt", "source")), "cuda")
    require("wmlce" in components or any(pins[name] != AUTO for name in libraries), "cuda")
    require(build and host_cuda and "cuda" in components, "cudnn")
    require(build and host_cuda and "cuda" in components and components & {"tensorflow", "wmlce"}, "nccl")
    require(build == "source", "gcc")
    require(build == "source" and "tensorflow" in components, "bazel")
    require(build or components & {"cuda", "kernel_module"}, "driver")
    require("driver" in components, "kernel_module")
    if "cuda" not in components:
        components -= libraries
    if not has_gpu or "driver" not in components:
        components -= {"driver", "kernel_module"}
    return [name for name in COMPONENTS if name in components]


def _parse_pin(value: Any, releases: Releases) -> str:
    name, text = f"stack_{releases.component}", str(value).strip().lower()
    if text in ("", NONE) or text in BOOLEANS_FALSE:
        return NONE
    if text in ("true", "yes"):
        return AUTO
    if releases.component == "kernel_module":
        if text not in (choices := (AUTO, KEEP, "open", "proprietary")):
            raise ParameterError(name, value, "a kernel module", suggest_choice(text, choices))
    elif text not in (AUTO, KEEP) and not re.fullmatch(r"[0-9]+(\.[0-9]+)*", text):
        raise ParameterError(name, value, "a version, auto, keep or none", "Write a version like '12.4'.")
    return text
