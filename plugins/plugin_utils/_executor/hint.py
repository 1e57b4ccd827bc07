"""What the previous run learned of a host. A wrong hint costs more round trips, and never changes the result."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from .._ansible.context import TaskContext
from .._store.namespaces import Namespace


@dataclass(frozen=True)
class Hint:
    interpreter: str | None = None  # unless the user configured it
    facts: dict[str, Any] = field(default_factory=dict)
    outputs: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, context: TaskContext, *scope: Any) -> Self:
        """A module that runs without a plan has its own hint, under a `scope`."""
        return cls(**context.store.get_value(Namespace.HOST_HINTS, [*_build_key(context), *scope]) or {})

    def save(self, context: TaskContext, *scope: Any) -> None:
        context.store.put_value(Namespace.HOST_HINTS, [*_build_key(context), *scope], vars(self))

    def with_facts(self, facts: Mapping[str, Any]) -> Self:
        """Leave out the running jobs, which change all the time and affect no plan."""
        return replace(self, facts={name: value for name, value in facts.items() if name != "jobs"})

    def with_outputs(self, outputs: Mapping[str, Any]) -> Self:
        return replace(self, outputs=self.outputs | {title: output for title, output in outputs.items() if output})


def _build_key(context: TaskContext) -> list[Any]:
    return [context.host_name, context.get_variable("ansible_host"), context.get_variable("stack_root")]
