"""Planning functions that the layers for IBM's distributions share."""

from collections.abc import Iterable
from typing import Any

from ansible.module_utils.parsing.convert_bool import BOOLEANS_FALSE

from ...module_utils._common.secrets import strip_credentials
from .._ansible.settings import accepts
from .._conda.licenses import is_anaconda_channel
from .._planner.builder import PlanBuilder
from .._planner.stack.pins import NONE

FRAMEWORKS = ("tensorflow", "pytorch", "caffe", "snapml")

_LICENSES = {"ibm": "IBM's license", "anaconda": "Anaconda's terms of service"}


def is_requested(builder: PlanBuilder, key: str) -> bool:
    """Return whether the profile or the user requests the component `key`."""
    return str(builder.options[key]).lower() not in ("", NONE, *BOOLEANS_FALSE)


def list_requested_frameworks(builder: PlanBuilder) -> list[str]:
    return [name for name in FRAMEWORKS if is_requested(builder, name)]


def get_release_row(builder: PlanBuilder) -> Any:
    """Return the catalog's row for the selected PowerAI or WML CE release, if there is one."""
    return (
        builder.catalog.get_table("wmlce").get(builder.versions["wmlce"], {}) if "wmlce" in builder.versions else None
    )


def get_variant(builder: PlanBuilder) -> str:
    return "gpu" if builder.uses_gpu else "cpu"


def add_frameworks(builder: PlanBuilder, frameworks: Iterable[str]) -> None:
    """Add the check and version of each of `frameworks`, which the release or channel may include unrequested."""
    row = get_release_row(builder) or {}
    for name in frameworks:
        if name != "snapml":  # which has its own layer
            builder.add_framework_check(name)
        if name in row:
            builder.versions.setdefault(name, row[name])


def prepend_channel(builder: PlanBuilder, channel: str) -> None:
    """Strict priority excludes other channels' builds, both here and in a later `conda install` in the environment."""
    channels = [channel, *builder.env["channels"]]
    variables = {"CONDA_CHANNELS": ",".join(map(strip_credentials, channels)), "CONDA_CHANNEL_PRIORITY": "strict"}
    builder.env.update(
        channels=channels, channel_priority="strict", variables=variables | builder.env.get("variables", {})
    )


def require_licenses(builder: PlanBuilder, *licenses: str) -> None:
    """Require `licenses`, and Anaconda's terms too if the plan uses its channels or its installer."""
    installer = builder.catalog.get_table("conda_installers").get(builder.sections["conda"]["distribution"], {})
    uses_anaconda = (
        any(map(is_anaconda_channel, builder.env.get("channels", ()))) or installer.get("license") == "anaconda"
    )
    required = [*licenses, *(["anaconda"] if uses_anaconda else [])]
    if missing := [_LICENSES[name] for name in required if not accepts(builder.accept_licenses, name)]:
        builder.add_conflict(
            f"you have not accepted {' and '.join(missing)}",
            f"Read the terms, then add the line `stack_accept_licenses: [{', '.join(required)}]`.",
        )
