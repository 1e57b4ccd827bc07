"""`Previewer`: the loop over a plan's graph that tells plan.yml what would change, without contacting the host."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...module_utils._common.errors import FetchError, InputError, StackError
from ...module_utils._state.host_state import HostState
from .._ansible.context import TaskContext
from .._fetch.reachability import download_if_reachable
from .._planner.planner import remove_instance_facts
from .._store.store import ArtifactStore
from .executor import Executor
from .graph import Node, Options, Outputs
from .preview import Preview, describe_previews


class Previewer:
    """Previews each operation once per distinct input, however many hosts share it."""

    def __init__(self) -> None:
        self._previews: dict[tuple[str, str, str], Preview | StackError] = {}

    def describe_changes(
        self, context: TaskContext, document: Mapping[str, Any], facts: Mapping[str, Any], state: HostState | None
    ) -> Iterator[str]:
        context.store = ArtifactStore(context.settings, download_if_reachable)
        variables = {name: context.get_variable(name) for name in context.task_vars if name.startswith("stack_")}
        host_key = json.dumps([variables, remove_instance_facts(facts), state and [state["envs"], state["reboot"]]])
        context.task_vars |= {
            "ansible_facts": {**context.task_vars["ansible_facts"], "gpu": facts},
            "stack_plan": document,
        }
        pending_reboot = state["reboot"] if state else facts["driver"].get("reboot")
        previews, outputs = [Preview(reboot=pending_reboot and f"already pending: {pending_reboot}")], Outputs()
        for node in Executor(context, document).nodes:
            if (options := _resolve_options(node, outputs)) is None:
                continue
            key = (host_key, node.title, json.dumps(options))
            if key not in self._previews:
                self._previews[key] = _preview_node(context, node, options, None if node.delegate_to else state)
            if isinstance(preview := self._previews[key], StackError):
                raise preview.with_traceback(None)
            previews.append(preview)
            if preview.output:
                outputs.record(node, preview.output)
        return describe_previews(previews)


def list_prefixes(context: TaskContext, document: Mapping[str, Any]) -> list[str]:
    """Return the environments on the host itself whose state the previews of `document` need."""
    nodes = (node for node in Executor(context, document).nodes if not node.delegate_to)
    return [options["prefix"] for node in nodes if "prefix" in (options := _resolve_options(node, Outputs()) or {})]


def _resolve_options(node: Node[Any], outputs: Outputs) -> Options | None:
    """Return None for a node that needs an output which only a real run has."""
    try:
        return node.resolve_options(outputs)
    except KeyError:
        return None


def _preview_node(
    context: TaskContext, node: Node[Any], options: Options, state: HostState | None
) -> Preview | StackError:
    try:
        preview = node.operation(context, options).preview(state)
        if preview is None:
            return Preview(notes=[f"not previewed - {node.title}"])
        if preview.packages and preview.location and preview.location not in (state["envs"] if state else ()):
            return replace(preview, notes=[*preview.notes, f"{preview.location} was not read, so it counts as empty"])
        return preview
    except InputError as error:  # an unknown channel is a FetchError too
        return error
    except FetchError as error:
        reason = f"{error.summary}: {error.reason}".splitlines()[0]
    except ModuleNotFoundError as error:
        reason = f"the controller lacks the library {error.name}"
    except StackError as error:
        return error
    return Preview(notes=[f"NOT SOLVED - could not solve '{node.title}'", f"  {reason}"])
