"""A host's history under `stack_root`: its last verify, and its three newest verified stacks."""

import contextlib
import socket
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Optional, TypedDict, cast

from .._common.files import data_digest, format_current_time, lock_file, read_document, write_document
from .._environment.install_manifest import read_install_manifest
from .._environment.locate import is_base
from .._environment.prefix import Prefix, expand_prefix
from .._environment.schema import Backups
from .._facts.gpus import get_installed_driver_version
from .._verify.checks import is_verified

FORMAT = 1
DIRECTORY_NAME = ".history"


class Stack(TypedDict):
    """A verified stack in stacks.json. `request` and `plan` are None for environments that were never verified."""

    time: str
    request: Optional[str]  # the digest of the host's `stack_` settings
    plan: Optional[dict[str, Any]]
    checks: list[Any]  # with the text of their scripts
    driver: Optional[str]
    envs: dict[str, str]  # the state ID of each prefix


class _OptionalVerifyKeys(TypedDict, total=False):
    check_digests: dict[str, str]  # 0.1.0 did not write it


class VerifyRecord(_OptionalVerifyKeys):
    """The content of verify.json."""

    time: str
    profile: Optional[str]
    verified: bool
    checks: Sequence[Mapping[str, Any]]  # the results


class StackParams(TypedDict):
    """A plan as the host receives it."""

    root: str
    request: str
    plan: dict[str, Any]  # without secrets
    prefixes: list[str]
    sets_driver: bool


class History:
    """`last` is the rollback target if a newer stack was `attempted`, or if a rollout has yet to reach the host."""

    def __init__(self, root: str, host_name: Optional[str] = None) -> None:
        """Each host has its own history, since hosts may share `root`."""
        self._directory = expand_prefix(root).path / DIRECTORY_NAME / (host_name or socket.gethostname())
        self.last: Optional[Stack] = None
        self.previous: Optional[Stack] = None
        self.oldest: Optional[Stack] = None  # becomes `previous` after a rollback
        self.attempted = False
        self.awaits_upgrade = False  # a rollout found a change under the same request, such as a new lock

    def read_verify(self) -> Optional[VerifyRecord]:
        return cast("Optional[VerifyRecord]", read_document(self._directory / "verify.json", FORMAT))

    def write_verify(self, plan: Optional[Mapping[str, Any]], results: Sequence[Mapping[str, Any]]) -> None:
        record = VerifyRecord(
            time=format_current_time(),
            profile=plan["profile"] if plan else None,
            verified=is_verified(results),
            checks=results,
            check_digests=digest_checks(plan.get("checks", []) if plan else []),
        )
        write_document(self._directory / "verify.json", FORMAT, dict(record))

    def load(self) -> "History":
        if stored := read_document(self._directory / "stacks.json", FORMAT):
            self.last, self.previous, self.attempted = stored["last"], stored["previous"], stored["attempted"]
            self.oldest = stored.get("oldest")  # 0.1.0 did not write it
            self.awaits_upgrade = stored.get("awaits_upgrade", False)
        return self

    def push_stack(self, stack: Stack) -> None:
        self.last, self.previous, self.oldest = stack, self.last, self.previous

    def pop_stack(self) -> None:
        self.last, self.previous, self.oldest = self.previous, self.oldest, None

    @contextlib.contextmanager
    def edit(self) -> Iterator["History"]:
        """Lock and load the history, and write it if the block changes it."""
        with lock_file(self._directory / "lock"):
            before = self.load()._serialize()
            yield self
            if self._serialize() != before:  # mode 0600, since a check's variables may be secret
                write_document(self._directory / "stacks.json", FORMAT, self._serialize(), mode=0o600)

    def list_plan_environments(self, prefixes: Collection[str]) -> list[str]:
        """Return the existing environments of `last` that only a plan manages, spelled as in today's `prefixes`."""
        spellings = {_resolve_parent(expand_prefix(path)): path for path in prefixes}
        return sorted(
            spellings.get(_resolve_parent(prefix), str(prefix.public_path))
            for prefix, _state_id in list_environments(self.last)
            if _is_plan_environment(prefix)
        )

    def prune_states(self) -> Backups:
        """Delete the snapshots and generations that no stack of the history refers to."""
        from .._environment import states

        stacks, backups = [stack for stack in (self.last, self.previous, self.oldest) if stack], {}
        for prefix, _state_id in list_environments(self.last):
            backups.update(
                states.prune_states(prefix, {stack["envs"].get(str(prefix.public_path), "") for stack in stacks})
            )
        return backups

    def _serialize(self) -> dict[str, Any]:
        optional = {name: value for name in ("oldest", "awaits_upgrade") if (value := getattr(self, name))}
        return {"last": self.last, "previous": self.previous, "attempted": self.attempted, **optional}


class Candidate:
    """A stack that is about to be verified. Create it before the checks run, to detect concurrent changes."""

    def __init__(self, params: StackParams, staged: Sequence[Prefix] = ()) -> None:
        """`staged` has the generations that go into service if the checks pass."""
        self._params = params
        self._history = History(params["root"])
        by_path = {prefix.public_path: prefix for prefix in staged}
        prefixes = (by_path.get(prefix.public_path, prefix) for prefix in map(expand_prefix, params["prefixes"]))
        self._fingerprints = [(prefix, prefix.compute_fingerprint()) for prefix in prefixes if prefix.meta.is_dir()]

    def save_rollback_target(self) -> None:
        """Record the attempt to upgrade. An environment that was never verified joins `last` in its current state."""
        if self._fingerprints or self._history.load().last:
            with self._history.edit() as history:
                last = history.last or {**self._build_stack([], {}), "plan": None, "request": None}
                history.last = {**last, "envs": {**self._assign_state_ids(exclude=last["envs"]), **last["envs"]}}
                if not (history.attempted and self._params["sets_driver"]):  # no earlier attempt changed the driver
                    history.last["driver"] = get_installed_driver_version()
                history.attempted |= last["request"] != self._params["request"]

    def record(self, checks: list[Any], results: Sequence[Mapping[str, Any]], applied: bool) -> Backups:
        """Store the `results` of `checks`. If all passed and the stack is new, it becomes `last`.

        Unless the plan was just `applied`, a different request alone does not make the stack new. Return the backups
        of garbage collection.
        """
        self._history.write_verify(self._params["plan"], results)
        with self._history.edit() as history:
            last = history.last
            is_new_request = last is None or (applied and last["request"] != self._params["request"])
            if any(result["status"] != "passed" for result in results):
                history.attempted |= is_new_request
                return {}
            needs_pruning = not all(prefix.read_state_id() for prefix, _fingerprint in self._fingerprints)
            unplanned = {str(prefix.public_path): state_id for prefix, state_id in list_environments(last)}
            stack = self._build_stack(checks, {**unplanned, **self._assign_state_ids()})
            if last is None or is_new_request or (stack["envs"], stack["driver"]) != (last["envs"], last["driver"]):
                history.push_stack(stack)
                history.attempted, history.awaits_upgrade, needs_pruning = False, False, True
            elif applied:
                history.last, history.awaits_upgrade = {**last, "checks": checks}, False
        return history.prune_states() if needs_pruning else {}

    def list_recorded_environments(self) -> list[str]:
        """Return the environments that this plan or an earlier one installed. Call `record` first."""
        return self._history.list_plan_environments(self._params["prefixes"])

    def _build_stack(self, checks: list[Any], envs: dict[str, str]) -> Stack:
        request, plan = self._params["request"], self._params["plan"]
        return Stack(
            time=format_current_time(),
            request=request,
            plan=plan,
            checks=checks,
            driver=get_installed_driver_version(),
            envs=envs,
        )

    def _assign_state_ids(self, exclude: Collection[str] = ()) -> dict[str, str]:
        from .._environment import states

        state_ids = {
            str(prefix.public_path): prefix.read_state_id() or states.record_state(prefix, fingerprint)
            for prefix, fingerprint in self._fingerprints
            if str(prefix.public_path) not in exclude
        }
        return {path: state_id for path, state_id in state_ids.items() if state_id}


def list_environments(stack: Optional[Stack]) -> list[tuple[Prefix, str]]:
    """Return the environments of `stack` that still exist, each with its state ID in that stack."""
    listed = (
        (Prefix(Path(path)).resolve_generation(), state_id)
        for path, state_id in (stack["envs"] if stack else {}).items()
    )
    return [(prefix, state_id) for prefix, state_id in listed if prefix.meta.is_dir()]


def _resolve_parent(prefix: Prefix) -> Path:
    return prefix.public_path.parent.resolve() / prefix.public_path.name


def _is_plan_environment(prefix: Prefix) -> bool:
    """Return False for a base, and for an environment that a conda_env task of the user's manages too."""
    stored = None if is_base(prefix) else read_install_manifest(prefix)
    return stored is not None and not any(request.get("is_task") for request in stored.manifest["requests"].values())


def digest_checks(checks: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """Return a digest of each of a plan's `checks`, by name. The script's directory on the controller is ignored."""
    return {
        str(check.get("name")): data_digest({**check, "script": Path(str(check.get("script"))).name})
        for check in checks
    }
