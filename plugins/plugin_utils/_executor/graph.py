"""A host's plan as a frozen graph of operations, and the interface through which layers build it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

from .._ansible.context import TaskContext
from .._ansible.options import load_role_spec, validate_options
from .._ansible.settings import DEFAULT_ROOT
from .operation import Operation

if TYPE_CHECKING:
    from .._planner.builder import PlanBuilder

type Options = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Node[Output]:
    """An operation with its options, and where and after what it runs."""

    title: str  # the task's name: unique within a plan, and equal on the hosts that share the task
    tag: str
    operation: type[Operation[Output]]
    # A function gets the outputs of earlier nodes, and returns None to skip the node. None values are omitted.
    options: "Options | Callable[[Outputs], Options | None]"
    depends_on: "tuple[Node[Any], ...]"  # if one of them is pending, so is this node
    become: bool
    delegate_to: str | None
    peers: tuple[str, ...]  # the node runs here too if it is pending on one of these hosts
    exports: Callable[[Output], Mapping[str, Any]] | None  # host variables to set, whether or not it was pending

    def resolve_options(self, outputs: "Outputs") -> dict[str, Any] | None:
        options = self.options(outputs) if callable(self.options) else self.options
        return None if options is None else {name: value for name, value in options.items() if value is not None}


@dataclass
class Outputs:
    """The outputs of a host's finished nodes, by title."""

    by_title: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, Any] = field(default_factory=dict)  # what the nodes recorded here have exported

    def __getitem__[Output](self, node: Node[Output]) -> Output:
        return cast("Output", self.by_title[node.title])

    def __contains__(self, node: Node[Any]) -> bool:
        return node.title in self.by_title

    def record(self, node: Node[Any], result: Mapping[str, Any]) -> None:
        self.by_title[node.title] = {key: result.get(key) for key in node.operation.output_keys}
        self.variables |= node.exports(self[node]) if node.exports else {}


@dataclass(frozen=True)
class Plan:
    document: Mapping[str, Any]  # the fact stack_plan
    nodes: tuple[Node[Any], ...]  # in execution order


class GraphBuilder:
    """Collects a plan's nodes. `document` is empty if a role runs without a plan."""

    def __init__(self, context: TaskContext, document: Mapping[str, Any], is_complete: bool = True) -> None:
        self.context, self.document = context, document
        self.is_complete = is_complete  # whether all the plan's roles run
        self.nodes: list[Node[Any]] = []
        self.tag = ""

    @property
    def root(self) -> str:
        return str(self.document.get("root") or self.context.get_variable("stack_root") or DEFAULT_ROOT)

    def read_role_variables(self, role: str, defaults: Options) -> dict[str, Any]:
        """Return the validated variables of `role`, named without its prefix. An empty string becomes None.

        The user's variable comes first, then a value in `defaults`, then the default in the role's argument spec.
        """
        spec = load_role_spec(role)
        given = {f"{role}_{name}": value for name, value in defaults.items() if value is not None}
        given |= {name: self.context.get_variable(name) for name in spec if name in self.context.task_vars}
        values = validate_options(spec, {name: given[name] for name in spec if given.get(name) is not None})
        # A float stays one, so that the operation can reject a version such as 9.10.
        values |= {name: given[name] for name in spec if isinstance(given.get(name), float)}
        return {name.removeprefix(f"{role}_"): None if value == "" else value for name, value in values.items()}

    def get_nodes(self, *tags: str) -> list[Node[Any]]:
        """Return the nodes that the roles named in `tags` have added."""
        return [node for node in self.nodes if node.tag in tags]

    def add[Output](
        self,
        title: str,
        operation: type[Operation[Output]],
        options: Options | Callable[[Outputs], Options | None],
        *,
        depends_on: Iterable[Node[Any]] = (),
        become: bool = False,
        delegate_to: str | None = None,
        peers: Iterable[str] = (),
        exports: Callable[[Output], Mapping[str, Any]] | None = None,
    ) -> Node[Output]:
        if any(node.title == title for node in self.nodes):
            raise AssertionError(f"two nodes have the title {title!r}")
        node = Node(title, self.tag, operation, options, tuple(depends_on), become, delegate_to, tuple(peers), exports)
        self.nodes.append(node)
        return node


@dataclass(frozen=True)
class Layer:
    """One part of the stack: its profile keys with their defaults, its planning step, and its operations."""

    keys: Mapping[str, Any] = field(default_factory=dict)
    plan: "Callable[[PlanBuilder], None]" = lambda _builder: None
    # For each role that `plan` may add, the function that adds its nodes. The role's name is their tag.
    roles: Mapping[str, Callable[[GraphBuilder], None]] = field(default_factory=dict)
