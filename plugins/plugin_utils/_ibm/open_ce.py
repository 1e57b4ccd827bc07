"""Open-CE and Rocket CE, the channels that succeeded WML CE."""

from typing import Any

from ...module_utils._common.errors import ParameterError, suggest_choice
from .._executor.graph import Layer
from .._planner.builder import PlanBuilder
from .._planner.stack.pins import AUTO, NONE
from . import common

KEYS: dict[str, Any] = {"open_ce": {"channel": None, "release": None}}


def plan_open_ce(builder: PlanBuilder) -> None:
    if not builder.options["open_ce"]["channel"]:
        return
    if builder.build != "vendor" or "wmlce" in builder.versions:
        builder.add_conflict(
            "stack_open_ce cannot be combined with other builds of the frameworks", "Use the profile open-ce."
        )
        return
    table, variant = builder.catalog.get_table("ibm")["open_ce"], common.get_variant(builder)
    frameworks = [name for name in table["packages"] if common.is_requested(builder, name)] or ["pytorch"]
    for name in frameworks:
        package = table["packages"][name][variant]
        if builder.options[name] in (None, AUTO, NONE):  # the channel decides the version, not the catalog
            builder.versions.pop(name, None)
        builder.env["packages"].append(f"{package}={builder.options[name]}" if name in builder.versions else package)
    common.add_frameworks(builder, frameworks)
    if variant == "cpu":
        builder.versions.pop("cuda", None)
    builder.env["cuda"] = cuda = builder.versions.get("cuda", NONE)
    builder.env["packages"] += [] if cuda == NONE else [f"cudatoolkit={cuda}"]
    common.prepend_channel(builder, _resolve_channel(builder, table["channels"], **builder.options["open_ce"]))
    common.require_licenses(builder)


def _resolve_channel(builder: PlanBuilder, channels: dict[str, Any], channel: Any, release: Any) -> str:
    name, machine = str(channel), builder.facts["machine"]
    if "://" not in name and name not in channels:
        raise ParameterError("stack_open_ce.channel", name, "a URL or a known channel", suggest_choice(name, channels))
    row = channels.get(name, {"path": name, "machines": [machine]})
    if machine not in row["machines"]:
        alternatives = [other for other in channels if machine in channels[other]["machines"]]
        next_step = f"Use the channel {alternatives[0]}." if alternatives else "Use the profile pytorch or tensorflow."
        builder.add_conflict(f"the channel {name} has no packages for {machine}", next_step)
    if release and "release" not in row:
        expected = f"no value, since {name} has one channel for all releases"
        raise ParameterError("stack_open_ce.release", release, expected, "Set it only for osu and rocketce.")
    path = row["release"].format(release=release) if release else row["path"]
    return (
        f"{builder.catalog.get_table('upstreams')[row['upstream']]}/{path}".rstrip("/") if "upstream" in row else path
    )


LAYER = Layer(KEYS, plan_open_ce)
