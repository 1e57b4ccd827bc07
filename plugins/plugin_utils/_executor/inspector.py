"""Find the pending nodes of a plan, in one round trip for each remote user and delegate."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ansible.errors import AnsibleError

from ...module_utils._common.errors import StackError
from ...module_utils._common.files import data_digest
from ...module_utils._common.protocol import Result, is_expected
from .._ansible.context import HostCall, HostError, TaskContext
from .graph import Node, Outputs
from .operation import Operation

# A node that cannot be inspected is pending, and its own task reports the error. KeyError is a missing output.
INSPECTION_ERRORS = (StackError, HostError, AnsibleError, OSError, ImportError, KeyError)


@dataclass(frozen=True)
class _Inspection:
    operation: Operation[Any]
    call: HostCall | None


class Speculation(NamedTuple):
    inspector: "Inspector"  # it keeps the replies of the inspections
    first_reply: Result
    last_reply: Result | None


class Inspector:
    """Batches read-only calls, and keeps their replies so that no call is sent twice."""

    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self._inspections: dict[tuple[Node[Any], str], _Inspection] = {}
        self._replies: dict[str, Result | None] = {}

    def speculate(
        self, nodes: Sequence[Node[Any]], outputs: Outputs, first: HostCall, last: HostCall | None
    ) -> Speculation:
        """Call `first` on the host, along with the inspections that `nodes` would need given `outputs`.

        `last` is called too if every other reply is as expected.
        """
        batches, is_complete = self._build_batches(nodes, outputs)
        own_calls = batches.pop(self._context.target, (self._context, []))[1]
        for context, calls in batches.values():
            with contextlib.suppress(*INSPECTION_ERRORS):
                self._send(context, calls)
            is_complete &= all(is_expected(self._get_reply(context, call), call.expected) for call in calls)
        last_reply = self._send(self._context, [first, *own_calls], last if is_complete else None)
        # If `first` failed, calling it alone raises its error.
        first_reply = self._get_reply(self._context, first) or dict(self._context.call(first.function, first.params))
        return Speculation(self, first_reply, last_reply)

    def find_pending(self, nodes: Sequence[Node[Any]], outputs: Outputs) -> list[Node[Any]]:
        """Return those of `nodes` that must be applied, and record the results of the others in `outputs`."""
        pending: list[Node[Any]] = []
        for index, node in enumerate(nodes):
            with contextlib.suppress(*INSPECTION_ERRORS):
                remaining = _exclude_dependents(nodes[index:], pending)
                if node in remaining and self._is_up_to_date(node, remaining, outputs):
                    continue
            pending.append(node)
        return pending

    def _is_up_to_date(self, node: Node[Any], remaining: Sequence[Node[Any]], outputs: Outputs) -> bool:
        inspection = self._prepare(node, outputs)
        if inspection is None:
            return True
        context, call = inspection.operation.context, inspection.call
        if call is None:
            return False
        if _get_key(context, call) not in self._replies:
            self._send(*self._build_batches(remaining, outputs)[0][context.target])
        reply = self._get_reply(context, call)
        if reply is None or (result := inspection.operation.inspect(reply)) is None:
            return False
        outputs.record(node, result)
        self._context.lock_entries += context.lock_entries
        self._context.warnings += context.warnings
        return True

    def _prepare(self, node: Node[Any], outputs: Outputs) -> _Inspection | None:
        """Return the operation of `node` with its call, or None if the node is skipped."""
        if node.operation.is_handler or (options := node.resolve_options(outputs)) is None:
            return None
        key = node, data_digest(options)
        if key not in self._inspections:
            operation = node.operation(self._context.derive(node.become, node.delegate_to), options)
            self._inspections[key] = _Inspection(operation, operation.build_inspection())
        return self._inspections[key]

    def _build_batches(
        self, nodes: Sequence[Node[Any]], outputs: Outputs
    ) -> tuple[dict[Any, tuple[TaskContext, list[HostCall]]], bool]:
        """Group the calls of `nodes` by target. Also return whether every node that runs has a call."""
        batches: dict[Any, tuple[TaskContext, list[HostCall]]] = {}
        is_complete = True
        for node in nodes:
            try:
                inspection = self._prepare(node, outputs)
            except INSPECTION_ERRORS:
                is_complete = False
                continue
            if inspection and inspection.call:
                context = inspection.operation.context
                batches.setdefault(context.target, (context, []))[1].append(inspection.call)
            elif inspection:
                is_complete = False
        return batches, is_complete

    def _send(self, context: TaskContext, calls: Sequence[HostCall], last: HostCall | None = None) -> Result | None:
        unanswered = {key: call for call in calls if (key := _get_key(context, call)) not in self._replies}
        self._replies |= dict.fromkeys(unanswered)  # a failed round trip is not repeated
        replies, last_reply = context.call_batch(list(unanswered.values()), last)
        self._replies |= zip(unanswered, replies)
        return last_reply

    def _get_reply(self, context: TaskContext, call: HostCall) -> Result | None:
        return self._replies[_get_key(context, call)]


def _get_key(context: TaskContext, call: HostCall) -> str:
    return data_digest([context.target, call.name, call.params])


def _exclude_dependents(nodes: Sequence[Node[Any]], pending: Collection[Node[Any]]) -> list[Node[Any]]:
    """Return those of `nodes` that do not depend on a `pending` node, directly or through another."""
    excluded = set(pending)
    for node in nodes:
        if excluded.intersection(node.depends_on):
            excluded.add(node)
    return [node for node in nodes if node not in excluded]
