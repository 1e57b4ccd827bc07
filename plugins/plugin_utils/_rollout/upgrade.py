"""The stages of the role upgrade."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._common.errors import ConflictError, VerificationError
from ...module_utils._common.protocol import Result
from ...module_utils._state.rollback import record_pending_upgrade, save_rollback_target
from .._ansible.context import TaskContext
from .._ansible.redaction import remove_secrets
from .._executor.executor import BundleCheck, Executor, list_roles
from .._executor.graph import Node
from .._executor.inspection import Inspect
from .._executor.inspector import INSPECTION_ERRORS, Inspector
from .._executor.state import ExecutionState
from .._health.verification import find_health_params, read_faults, tolerate_faults
from .._lock.plan_versions import check_plan
from .._lock.rejections import FleetLockError
from .drain import is_left_drained
from .states import State, record_state, record_verification
from .stored_plans import register_plan

NO_PYTHON = "it has no usable Python yet, and check mode installs none"


def prepare_upgrade(context: TaskContext) -> Result:
    """Plan, make the current stack the rollback target, and decide whether the host needs an upgrade."""
    inspection = Inspect(context, {"plan": "new", "roles": []}).apply()
    if inspection["interpreter"] is None:
        return record_state(context, State.UNREACHABLE, [NO_PYTHON]) | inspection
    document = ExecutionState.load(context.host_name).document
    stack_params = register_plan(document, context.store)
    is_verified = context.call(save_rollback_target, stack_params)["is_verified"]
    state = State.UP_TO_DATE
    is_unfinished = not is_verified or is_left_drained(context)
    if is_unfinished or _predict_change(context, document):
        state = State.WAITING
        if not is_unfinished:
            context.call(record_pending_upgrade, stack_params)
        _validate_upgrade(context, document)
        context.lock_entries.clear()  # the host has yet to verify them
        if not context.check_mode and find_health_params(context, document["checks"]):
            context.set_variables({"__rollout_known_faults": read_faults(context)})
    result = record_state(context, state, plans={context.host_name: remove_secrets(document)})
    return result | {"changed": inspection["changed"]}  # true if it installed the private Python


def verify_upgrade(context: TaskContext) -> Result:
    try:
        result = tolerate_faults(lambda: Executor.resume(context).apply("Run the checks"))
    except VerificationError as error:  # whose own advice would install the release on every host
        next_step = (
            "Request other versions and run upgrade.yml again. If the host or the check was at fault, "
            "correct that, and add -e stack_retry_rejected=true."
        )
        raise VerificationError(error.summary, error.reason, next_step, **error.details) from error
    if result.get("skipped"):
        return record_state(context, State.UNVERIFIED, ["the given tags exclude the checks"])
    return result | record_verification(context, State.UPGRADED, [], result["checks"])


def find_cluster(plan: Mapping[str, Any], override: str | None, groups: Mapping[str, Sequence[str]]) -> str | None:
    """Return the inventory group whose H2O nodes must change together with this host, if there is one."""
    h2o = plan.get("h2o", {})
    group = h2o.get("cluster") if override is None else override
    return group if h2o.get("service") and len(groups.get(group or "", ())) > 1 else None


def _inspect_host(context: TaskContext, document: Mapping[str, Any]) -> tuple[Executor, list[Node[Any]]]:
    """Return an executor for `document` without its checks, and the pending nodes that can change the host."""
    executor = Executor(context, document, [role for role in list_roles(document) if role != "verify"])
    return executor, [node for node in executor.inspect() if node.operation is not BundleCheck]


def _predict_change(context: TaskContext, document: Mapping[str, Any]) -> bool:
    """Return whether a pending operation would change the host or fail, or a reboot is due."""
    executor, pending = _inspect_host(context, document)
    clustered = [node for node in pending if set(node.peers) - {context.host_name}]
    try:
        for node, result in executor.predict([node for node in pending if node not in clustered]):
            if result.get("changed") or result.get("failed"):
                return True
            executor.outputs.record(node, result)
        # One host cannot predict a cluster's operations. They may be pending only because of a dependency.
        is_cluster_pending = Inspector(context).find_pending(clustered, executor.outputs)
        return bool(is_cluster_pending or executor.outputs.variables.get("stack_reboot_required"))
    except INSPECTION_ERRORS:  # the operation's own task reports it
        return True


def _check_fleet_lock(context: TaskContext, document: Mapping[str, Any]) -> None:
    """Raise for a version that was rejected, or that stack_lock_file lacks."""
    executor, pending = _inspect_host(context, document)
    check_plan(context.fleet_lock, document, [node.tag for node in pending], check_mode=True)
    try:
        list(executor.predict(pending))
    except INSPECTION_ERRORS as error:
        if isinstance(error, FleetLockError):
            raise


def _validate_upgrade(context: TaskContext, document: Mapping[str, Any]) -> None:
    """Raise the errors that would otherwise appear only after other hosts have changed."""
    executor = Executor(context, document)
    if any(node.operation is BundleCheck for node in executor.plan.nodes):
        executor.list_artifacts()
    if context.fleet_lock.is_strict or context.fleet_lock.rejections.list_all():
        _check_fleet_lock(context, document)
    if group := find_cluster(document, context.get_variable("h2o_service_cluster"), context.task_vars["groups"]):
        raise ConflictError(
            "Cannot upgrade this host by itself",
            f"the nodes of the H2O cluster {group} must change together.",
            f"Run site.yml with --limit {group}, or exclude that group from this run.",
        )
