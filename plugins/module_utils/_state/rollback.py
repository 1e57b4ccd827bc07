"""The host functions of upgrade and rollback."""

from typing import Any, Optional, TypedDict

from .._common.changes import Changes
from .._common.errors import ConflictError
from .._common.protocol import ModuleCall, Result
from .._environment import states
from .._environment.inspection import list_broken_packages, recover_transaction
from .._environment.install_manifest import read_install_manifest
from .._environment.versions import InstalledVersions, compare_versions, read_installed_versions
from .._facts.gpus import get_installed_driver_version
from .._generations.candidates import discard_candidate, find_candidate
from .._health.records import HealthParams, HealthReport
from .._launchers.reconcile import refresh_launchers
from .._verify.checks import CheckResult, check_gpu_health, run_checks
from .history import Candidate, History, Stack, StackParams, list_environments

_NEXT_STEP = "Put the earlier versions in the inventory and run upgrade.yml."


class PrepareReply(TypedDict):
    is_verified: bool  # the host has verified this request, and has not changed since


class RestoreParams(TypedDict):
    root: str
    to: str  # auto, last or previous


class RestoreReply(TypedDict):
    changed: bool
    diff: list[dict[str, str]]
    backups: dict[str, str]
    notices: list[str]
    to: str  # last or previous
    time: str
    plan: Optional[dict[str, Any]]
    needed: bool
    driver: Optional[str]  # the target's release, if another is installed
    replaced_driver: Optional[str]  # the installed release, if the target has another
    removed_prefixes: list[str]
    versions: dict[str, list[InstalledVersions]]  # before and after, by the prefix that was restored
    replaced_plan: Optional[dict[str, Any]]  # if the history has it


class VerifyParams(RestoreParams):
    reboot_required: bool
    health: HealthParams


class VerifyReply(TypedDict):
    health: Optional[HealthReport]
    checks: list[CheckResult]
    broken_packages: dict[str, list[str]]  # by prefix


def save_rollback_target(call: ModuleCall[StackParams]) -> PrepareReply:
    """Make the current stack the rollback target."""
    history = History(call.params["root"]).load()
    last = history.last
    is_current = last is not None and last["request"] == call.params["request"] and not _has_unverified_change(last)
    if not call.check_mode:
        Candidate(call.params).save_rollback_target()
    return {"is_verified": is_current and _has_passed(history)}


def record_pending_upgrade(call: ModuleCall[StackParams]) -> Result:
    """Keep a rollback from moving this host if the rollout stops before it, although its request is unchanged."""
    if not call.check_mode:
        with History(call.params["root"]).edit() as history:
            history.awaits_upgrade = True
    return {}


def restore_environments(call: ModuleCall[RestoreParams]) -> RestoreReply:
    """Restore the target stack's environments from their snapshots. A missing snapshot fails before any change."""
    history = History(call.params["root"]).load()
    recoveries = [recover_transaction(prefix, call.check_mode) for prefix, _state_id in list_environments(history.last)]
    was_interrupted = any(recovery is not None for recovery in recoveries)
    backups = {path: backup for recovery in recoveries for path, backup in (recovery or {}).items()}
    to, stack = _select_target(history, call.params["to"])
    environments = list_environments(stack)
    outdated = [(prefix, state_id) for prefix, state_id in environments if prefix.read_state_id() != state_id]
    changes = Changes(call.check_mode)
    for prefix, state_id in outdated:
        if states.find_snapshot(prefix, state_id) is None:
            summary = f"Cannot restore {prefix.public_path} to its state of {stack['time']}"
            raise ConflictError(summary, "the snapshot is missing", _NEXT_STEP)
    versions = {}
    candidates = [candidate for prefix, _state_id in environments if (candidate := find_candidate(prefix))]
    for candidate in candidates:  # it failed its checks, so it never went into service
        versions[str(candidate.public_path)] = list(
            map(read_installed_versions, (candidate, candidate.resolve_generation()))
        )
        if not call.check_mode:
            discard_candidate(candidate)
    for prefix, state_id in outdated:
        before, packages = read_installed_versions(prefix), prefix.list_package_ids()
        result = (states.predict_restore if call.check_mode else states.restore_state)(prefix, state_id)
        backups.update(result.backups)
        changes.record(str(prefix.public_path), "as it is", f"as of {stack['time']}")
        for name, change in compare_versions(packages, result.packages).items():
            changes.record(f"  {name}", change["before"], change["after"])
        versions[str(prefix.public_path)] = [before, read_installed_versions(prefix.resolve_generation())]
    notices = refresh_launchers(call.params["root"]) if outdated and not call.check_mode else []
    installed_driver = get_installed_driver_version()
    driver = None if stack["driver"] == installed_driver else stack["driver"]
    return RestoreReply(
        changed=bool(outdated),
        diff=changes.result()["diff"],
        backups=backups,
        notices=notices,
        to=to,
        time=stack["time"],
        plan=stack["plan"],
        needed=bool(
            outdated or candidates or was_interrupted or driver or not _has_passed(history) or to == "previous"
        ),
        driver=driver,
        replaced_driver=installed_driver if driver else None,
        versions=versions,
        replaced_plan=history.last["plan"] if history.last and to == "previous" else None,
        removed_prefixes=sorted(set(stack["envs"]) - {str(prefix.public_path) for prefix, _state_id in environments}),
    )


def verify_restored(call: ModuleCall[VerifyParams]) -> VerifyReply:
    """Run the target stack's stored checks, and drop the newer stack from the history."""
    history = History(call.params["root"]).load()
    to, stack = _select_target(history, call.params["to"])
    results = run_checks(stack["checks"], call.cache, call.params["reboot_required"])
    history.write_verify(stack["plan"], results)
    with history.edit():
        if to == "previous":
            history.pop_stack()
        history.attempted = True
    if all(result["status"] == "passed" for result in results):
        history.prune_states()
    broken = {
        str(prefix.public_path): packages
        for prefix, _state_id in list_environments(stack)
        if (packages := list_broken_packages(prefix, read_install_manifest(prefix)))
    }
    health = check_gpu_health(stack["checks"], call.params["health"], call.params["reboot_required"])
    return {"checks": results, "health": health, "broken_packages": broken}


def _select_target(history: History, to: str) -> tuple[str, Stack]:
    last, previous = history.last, history.previous
    if to == "auto":
        has_newer_release = history.attempted or history.awaits_upgrade
        is_at_last = last and previous and not has_newer_release and not _has_unverified_change(last, previous)
        to = "previous" if is_at_last else "last"
    stack = previous if to == "previous" else last
    if stack is None:
        reason = f"the host's history under this stack_root has no {'earlier' if last else 'verified'} stack"
        raise ConflictError(f"Cannot roll back to={to}", reason, _NEXT_STEP)
    return to, stack


def _has_passed(history: History) -> bool:
    """Return False if a check of the last verify failed or did not run."""
    record = history.read_verify()
    return record is None or all(result["status"] == "passed" for result in record["checks"])


def _has_unverified_change(*stacks: Stack) -> bool:
    """Return whether the driver or an environment matches none of `stacks`. A partial rollback matches one."""
    return get_installed_driver_version() not in [stack["driver"] for stack in stacks] or any(
        prefix.read_state_id() not in [stack["envs"].get(str(prefix.public_path), "") for stack in stacks]
        or find_candidate(prefix)
        for prefix, _state_id in list_environments(stacks[0])
    )
