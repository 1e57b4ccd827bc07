"""`Operation`, the unit of work that both a module and a node of a plan's graph run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import get_original_bases
from typing import TYPE_CHECKING, Any, ClassVar, get_args

from ...module_utils._common.errors import InputError
from ...module_utils._common.protocol import Result
from ...module_utils._common.secrets import register_secrets
from .._ansible.context import HostCall, TaskContext
from .._ansible.options import ArgumentSpec, load_module_spec, validate_options
from .._ansible.unquoted_versions import check_task_versions
from .._catalog.catalog import Catalog
from .preview import Preview

if TYPE_CHECKING:
    from ...module_utils._state.host_state import HostState


class Operation[Output]:
    """One idempotent change to one host.

    A subclass implements `apply`, which is all that its module needs. In a plan, `build_inspection` and `inspect`
    save the task of an operation that has nothing to do, and `prefetch` makes it work in an air gap.
    `Output` is a TypedDict of the result's keys that later nodes read.
    """

    module: ClassVar[str] = ""  # the module whose DOCUMENTATION declares the options
    argument_spec: ClassVar[ArgumentSpec] = {}
    constraints: ClassVar[Mapping[str, Any]] = {}  # mutually_exclusive, required_one_of and the like
    output_keys: ClassVar[Sequence[str]] = ()
    is_handler: ClassVar[bool] = False  # it has no inspection, and runs only after one of its dependencies changed

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.module:
            cls.argument_spec = load_module_spec(cls.module)
        for output_type in get_args(get_original_bases(cls)[0]):
            cls.output_keys = tuple(getattr(output_type, "__annotations__", ()))

    def __init__(self, context: TaskContext, options: Mapping[str, Any]) -> None:
        register_secrets(dict(options))
        check_task_versions(
            self.module, self.argument_spec, options, lambda: Catalog(context.get_variable("stack_catalogue"))
        )
        self.context, self._given_options = context, options
        self.options = validate_options(self.argument_spec, options, **self.constraints)

    def build_inspection(self) -> HostCall | None:
        """Return the read-only call whose reply `inspect` needs. The calls of a plan share one round trip."""
        return None

    def inspect(self, reply: Result) -> Result | None:
        """Return the result if `reply` shows that `apply` would do nothing at all, or None if it must run."""
        return None

    def apply(self) -> Result:
        """Bring the host to the desired state, or in check mode predict the result. It does not rely on `inspect`."""
        raise NotImplementedError

    def preview(self, state: "HostState | None") -> Preview | None:
        """Return what `apply` would change on a host with `context.facts` and the saved `state`, or None if unknown.

        The host is not contacted, and no lock is stored. Raise FetchError if an index is unreachable.
        """
        return None

    def prefetch(self) -> Result:
        """Put into the store all that `apply` needs on a bare host with `context.facts`, and return the output.

        The host is not contacted. The store records which files are used, and they make up a bundle.
        """
        raise InputError(f"Cannot bundle {self.module}", "it needs the host", "Run it with network access.")

    def list_artifacts(self) -> tuple[Result, set[Path]]:
        """Return the output of `prefetch`, and the files of the store that it needs offline."""
        self.context.is_prefetching = True
        if not self.context.settings.offline:  # fill the store first, to exclude what only served to fill it
            type(self)(self.context, self._given_options).prefetch()
            self.context.store.used.clear()
        output, entries = self.prefetch(), self.context.lock_entries
        documents = self.context.fleet_lock.prepare_bundle(entries) if entries else set()
        return output, self.context.store.used | documents
