"""`TaskContext`, through which operations reach Ansible, the store and the host."""

import base64
import contextlib
import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypedDict, cast

from ansible.plugins.action import ActionBase

from ...module_utils._common.cache import ArtifactRef, CachedArtifact, Transfer, format_blob_key
from ...module_utils._common.errors import InputError, StackError
from ...module_utils._common.protocol import ModuleCall, Result, read_chunk
from .._executor import progress
from .._lock.fleet_lock import Entry, FleetLock, LockOptions
from .._store.store import ArtifactStore
from .host_code import pack_sources
from .overlay import Overlay, get_run_directory
from .settings import Settings
from .subtask import create_subtask, run_action
from .task import RunningTask
from .transfer import send_with_blobs
from .variables import parse_boolean

_CONTAINER_CONNECTION = "gpufleet.stack.container"


class HostError(Exception):
    """A module failed. `result` becomes the task's result."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.get("msg"))
        self.result = result


class CacheMissError(StackError):
    """The host evicted a corrupt file that the store does not have. The function did not run."""


@dataclass(frozen=True)
class HostCall:
    """A function in module_utils, and the parameters with which the host is to call it."""

    function: Callable[[ModuleCall[Any]], Mapping[str, Any]]
    params: Any
    expected: Mapping[str, Any] | None = None  # items of the reply that prove that nothing is to do

    @property
    def name(self) -> str:
        return f"{self.function.__module__.partition('.module_utils.')[2]}:{self.function.__name__}"

    def serialize(self, check_mode: bool) -> dict[str, Any]:
        return {"function": self.name, "params": self.params, "check_mode": check_mode}


class Container(TypedDict):
    """The container in which an image is built, in place of the inventory host."""

    image_name: str
    variables: dict[str, Any]  # they override all of the host's, and configure the connection


class TaskContext(RunningTask):
    """Adds the store and the connection to the host."""

    def __init__(self, action: ActionBase, task_vars: dict[str, Any]) -> None:
        super().__init__(action, task_vars)
        self._connection = action._connection
        self._children: list[TaskContext] = []
        self.is_prefetching = False
        self.container: Container | None = None
        self.lock_entries: list[Entry] = []  # promoted if the task succeeds

    def derive(self, become: bool = False, delegate_to: str | None = None, check_mode: bool | None = None) -> Self:
        """Return the context that this task would have with these keywords."""
        delegate_to = None if delegate_to == self.host_name else delegate_to
        check_mode = self.check_mode if check_mode is None else check_mode
        child = type(self)(*create_subtask(self.action, self.task_vars, become, delegate_to, check_mode))
        child.container = self.container
        self._children.append(child)
        return child

    def enter_container(self, container: Container) -> Self:
        """Return a context whose modules and commands run in `container`, and never on the host or a delegate."""
        variables = {**self.task_vars, **container["variables"], "ansible_connection": _CONTAINER_CONNECTION}
        child = type(self)(*create_subtask(self.action, variables, False, None, self.check_mode, reconnect=True))
        child.container, child.warnings, child.lock_entries = container, self.warnings, self.lock_entries
        self._children.append(child)
        if child._connection.transport != _CONTAINER_CONNECTION:
            raise InputError("Cannot connect to the container", "the task is delegated", "Remove delegate_to.")
        return child

    def close(self) -> None:
        for child in self._children:
            child.close()
            if child._connection is not self._connection:
                child._connection.close()
        self.action._remove_tmp_path(self._connection._shell.tmpdir)

    @property
    def target(self) -> tuple[str | None, str | None]:
        """The delegate and the user that run this context's modules."""
        become = self._connection.become
        return self.delegate, become.get_option("become_user") if become else self.action._get_remote_user()

    @property
    def image_name(self) -> str | None:
        return self.container["image_name"] if self.container else None

    @functools.cached_property
    def is_dry_run(self) -> bool:
        """Whether locks and references go to the overlay."""
        return self.check_mode

    @functools.cached_property
    def settings(self) -> Settings:
        settings = Settings.read(
            lambda name: (self.get_target_variable if name == "stack_cache_dir" else self.get_variable)(name)
        )
        return replace(settings, overlay=Overlay.create(self.is_dry_run))

    @functools.cached_property
    def store(self) -> ArtifactStore:
        return ArtifactStore(self.settings)

    @functools.cached_property
    def fleet_lock(self) -> FleetLock:
        file = self.get_variable("stack_lock_file")
        options = LockOptions(
            file=self.base_directory / Path(str(file)).expanduser() if file else None,
            update=parse_boolean("stack_lock_update", self.get_variable("stack_lock_update")),
            retry_rejected=parse_boolean("stack_retry_rejected", self.get_variable("stack_retry_rejected")),
            is_partial_run=self.is_partial_run,
        )
        return FleetLock(self.store, get_run_directory(), options, self.lock_entries, self.host_name)

    def fetch(self, source: str, checksum: str | None = None) -> ArtifactRef:
        """Add `source`, which is a URL or a file on the controller, to the store."""
        return self.store.fetch(source if "://" in source else str(self.find_file(source)), checksum)

    def require_local_files(self, *sources: str | None) -> None:
        """Raise InputError if one of `sources` is a path, and not a URL, that the controller lacks."""
        for source in sources:
            if source and "://" not in source:
                self.find_file(source)

    def call[Params, Reply: Mapping[str, Any]](
        self,
        function: Callable[[ModuleCall[Params]], Reply],
        params: Params,
        blobs: Iterable[ArtifactRef] = (),
        cached_blobs: Collection[str] = (),
    ) -> Reply:
        """Run `function` on the host, after transferring those of `blobs` that are not in `cached_blobs`.

        The host verifies all `blobs` first, and those that are corrupt or missing are transferred again.
        """
        cached_keys = set(cached_blobs)
        by_key = {format_blob_key(blob): ArtifactRef(sha256=blob["sha256"], name=blob["name"]) for blob in blobs}
        call = HostCall(function, params).serialize(self.check_mode)
        request = {"blobs": list(by_key.values()), "inspections": [], "call": call}
        result = self._send_request(request, [blob for key, blob in by_key.items() if key not in cached_keys])
        if "missing_blobs" in result:
            missing_blobs = [blob for blob in by_key.values() if blob in result["missing_blobs"]]
            if all(map(self.store.has, missing_blobs)):
                result = self._send_request(request, missing_blobs)
        if "missing_blobs" in result:
            names = ", ".join(blob["name"] for blob in result["missing_blobs"])
            raise CacheMissError(f"Cannot use {names}", "the host's cached copy is corrupt or missing", "Run again.")
        return cast("Reply", result["reply"])

    def call_batch(self, calls: Sequence[HostCall], last: HostCall | None) -> tuple[list[Result | None], Result | None]:
        """Run `calls` in check mode, in one round trip, and then `last` if all replies are as expected.

        Return the replies, with None for a call that failed, and the reply of `last` if it ran.
        """
        inspections = [call.serialize(check_mode=True) | {"expected": call.expected} for call in calls]
        call = last and last.serialize(self.check_mode)
        result = self._send_request({"blobs": [], "inspections": inspections, "call": call}, [])
        return result["inspections"], result["reply"]

    def run_module(self, module: str, arguments: Mapping[str, Any]) -> Result:
        """Run a module on the host. A name without dots is one of this collection's."""
        if self.is_prefetching:
            raise StackError(
                f"Cannot bundle {self._task.action}", "its prefetch contacted the host", "Report this as a bug."
            )
        name = module if "." in module else f"gpufleet.stack.{module}"
        result = self.action._execute_module(module_name=name, module_args=dict(arguments), task_vars=self.task_vars)
        result.pop("invocation", None)
        if result.get("failed"):
            raise HostError(result)
        return dict(result)

    def run_action(self, name: str, arguments: dict[str, Any]) -> Result:
        """Run one of Ansible's action plugins, and return its result, even a failed one."""
        return run_action(self.action, self.task_vars, name, arguments)

    def run_command(self, command: str, stdin: bytes) -> tuple[int, bytes, bytes]:
        """Return the exit status, stdout and stderr of the shell `command`, which runs without `become`."""
        return cast("tuple[int, bytes, bytes]", self._connection.exec_command(command, stdin))

    def hide_module_output(self) -> None:
        """Stop the ssh plugin from logging what modules return, which it does at -vvv in ansible-core 2.21."""
        self._connection._play_context.no_log = True

    def collect_blob(self, artifact: CachedArtifact) -> ArtifactRef:
        """Copy a file that the host passed to `Cache.add` into the store."""
        with self.store.create_temp_directory() as directory:
            self.copy_from_cache(artifact, directory / "file")
            (directory / "file").chmod(0o600 if artifact.get("private") else 0o644)
            return self.store.fetch(str(directory / "file"), artifact["sha256"]) | {"name": artifact["name"]}

    def copy_from_cache(self, artifact: CachedArtifact, target: Path) -> None:
        if not self._connection.become:
            self._connection.fetch_file(artifact["path"], str(target))
            return
        self.hide_module_output()
        with target.open("wb") as stream:
            has_more = True
            while has_more:
                reply = self.call(read_chunk, {"blob": artifact, "offset": stream.tell()})
                stream.write(base64.b64decode(reply["chunk"]))
                has_more = reply["has_more"]

    def _send_request(self, request: Mapping[str, Any], blobs: list[ArtifactRef]) -> Result:
        def send(transfer: Transfer | None, download: HostCall | None) -> Result:
            fields = {**request, "transfer": transfer, "download": download and download.serialize(False)}
            calls = filter(None, (fields["download"], *request["inspections"], request["call"]))
            sources = pack_sources(["_common.protocol", *(call["function"].partition(":")[0] for call in calls)])
            fields |= {"cache_dir": self.settings.cache_dir, "sources": sources}
            return self.run_module("_stack_host", {"_request": fields})

        try:
            with progress.report_stage("installing") if blobs else contextlib.nullcontext():
                return send_with_blobs(self, blobs, send)
        except HostError as error:
            if error.result.get("corrupt"):
                for blob in blobs:
                    self.store.evict_if_corrupt(blob)
            raise
