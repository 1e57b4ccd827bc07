"""The environments that an earlier plan installed on a host, and that its current plan lacks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

NEXT_STEP = "to remove one, list it in stack_envs with `state: absent`; uninstall.yml removes the whole stack"


def list_unplanned_environments(plan: Mapping[str, Any], state: Mapping[str, Any] | None) -> list[str]:
    """`state` is a `HostState` or a `VerifyReply`."""
    planned = {env["prefix"] for env in plan["envs"]}
    return [prefix for prefix in (state.get("recorded_envs", []) if state else []) if prefix not in planned]


def describe_unplanned_environments(prefixes: Sequence[str]) -> Iterator[str]:
    yield from (f"UNPLANNED - {prefix} left the inventory, and is still installed" for prefix in prefixes)
    if prefixes:
        yield f"  {NEXT_STEP}"
