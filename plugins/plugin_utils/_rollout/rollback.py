"""The stages of the role rollback."""

from ...module_utils._common.protocol import Result
from ...module_utils._facts.gather import gather_facts
from .._ansible.context import TaskContext
from .._ansible.options import to_builtin
from .._ansible.private_python import HostPython
from .._executor.executor import Executor
from .._executor.graph import GraphBuilder
from .._health.verification import tolerate_faults
from .drain import is_left_drained
from .restore import StackRollback
from .states import State, get_error_messages, load_statuses, record_state, record_verification
from .upgrade import NO_PYTHON


def prepare_rollback(context: TaskContext) -> Result:
    """Select the target stack, and decide whether the host differs from it."""
    to = GraphBuilder(context, {}).read_role_variables("rollback", {})["to"]
    python = HostPython(context, {}).apply()
    if python["interpreter"] is None:
        return record_state(context, State.UNREACHABLE, [NO_PYTHON]) | python
    preview_context = context.derive(check_mode=True)
    preview = StackRollback(preview_context, {"to": to}).apply()
    context.set_variables({"__rollback_to": preview["to"]})
    if preview["needed"] or is_left_drained(context):
        return record_state(context, State.WAITING) | python
    context.warnings += preview_context.warnings
    return record_state(context, State.UNCHANGED) | python


def restore_stack(context: TaskContext, to: str, cause: Result | None) -> Result:
    """Restore the environments of the stack `to`, and schedule the pending operations of its plan.

    `cause` is the result of the task whose failure makes this an automatic rollback.
    """
    detail = get_error_messages(cause or {})
    record_state(context, State.IN_PROGRESS, detail)  # so that the cause is reported even if this task fails
    result = StackRollback(context, {"to": to}).apply(cause)
    document = result.pop("plan")
    if document["roles"]:
        context.set_facts({"gpu": to_builtin(context.call(gather_facts, None))})
    context.task_vars.pop("stack_bundle", None)  # it is the new release's, and need not cover the earlier plan
    Executor(context, document).inspect()
    date = result["time"].partition("T")[0]  # the summary groups the hosts whose lines are equal
    return record_state(context, State.IN_PROGRESS, [*detail, f"restored the stack of {date}"]) | result


def verify_rollback(context: TaskContext, to: str, cause: Result | None) -> Result:
    options = {"stage": "verify", "to": to, "reboot_required": context.get_variable("stack_reboot_required", False)}
    result = tolerate_faults(StackRollback(context, options).apply)
    state = State.AUTO_ROLLED_BACK if cause else State.ROLLED_BACK
    return result | record_verification(context, state, load_statuses()[context.host_name]["detail"], result["checks"])
