"""WML CE: IBM's conda packages, all of them or single frameworks, pinned to one release."""

from typing import Any

from ...module_utils._ibm.powerai import LICENSE_ENV
from .._catalog.version_ranges import contains_version, describe_range
from .._executor.graph import Layer
from .._planner.builder import PlanBuilder
from .._planner.stack.pins import NONE
from . import common

KEYS: dict[str, Any] = {"caffe": None}


def plan_wmlce(builder: PlanBuilder) -> None:
    row = common.get_release_row(builder)
    if row is None and common.is_requested(builder, "caffe"):
        builder.add_conflict("Caffe comes only with WML CE and PowerAI", "Use the profile wmlce, or drop stack_caffe.")
    if row is None or row.get("host_cuda"):
        return
    release, gpu = builder.versions["wmlce"], common.get_variant(builder) == "gpu"
    packages = builder.catalog.get_table("ibm")["wmlce"]

    def has_cpu_build(component: str) -> bool:
        return contains_version(packages[component]["cpu_in"], release)

    def get_release_range(component: str) -> str:
        return str(packages[component].get(f"{builder.facts['machine']}_in", ".."))

    def format_spec(component: str) -> str:
        name = packages[component]["cpu" if not gpu and has_cpu_build(component) else "gpu"]
        version = release if component == "everything" else builder.versions.get(component)
        return f"{name}={version}" if version else name

    requested = common.list_requested_frameworks(builder)
    available = [name for name in common.FRAMEWORKS if contains_version(get_release_range(name), release)]
    for name in set(requested) - set(available):
        builder.add_conflict(
            f"WML CE {release} has no {packages[name]['gpu']} for {builder.facts['machine']}",
            f"Set stack_wmlce to {describe_range(get_release_range(name))}.",
        )
    pin = f"powerai-release={release}"
    builder.env["packages"] += [*map(format_spec, requested or ["everything"]), pin]
    builder.env["pins"] = [*builder.env.get("pins", ()), pin]
    builder.env.update(env=builder.env.get("env", {}) | LICENSE_ENV, cuda=builder.versions["cuda"] if gpu else NONE)
    common.prepend_channel(builder, builder.catalog.get_table("upstreams")["wmlce"])
    installed = requested or [name for name in available if gpu or has_cpu_build(name)]
    common.add_frameworks(builder, installed)
    builder.options["snapml"] = "snapml" in installed
    common.require_licenses(builder, "ibm")
    for name in requested or ["everything"]:
        if not gpu and not has_cpu_build(name):
            builder.add_untested(
                f"WML CE {release} has only GPU builds of {packages[name]['gpu']}, which may need a driver"
            )


LAYER = Layer(KEYS, plan_wmlce)
