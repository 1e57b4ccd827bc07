"""The base class of action plugins."""

import contextlib
import os
import sys
from typing import Any, ClassVar

from ...module_utils._common.errors import StackError
from ...module_utils._common.protocol import Result
from ...module_utils._common.secrets import register_variables
from .._executor import progress
from .._executor.operation import Operation
from .connection import ConnectionDefaultsAction
from .context import HostError, TaskContext
from .options import to_builtin
from .settings import COLLECTION


class OperationAction(ConnectionDefaultsAction):
    """Applies `operation` with the task's options, and turns its errors into a failed result."""

    operation: ClassVar[type[Operation[Any]]]

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        register_variables(os.environ, by_name_only=True)
        context = TaskContext(self, task_vars or {})
        try:
            with self._track_progress(context):
                result = self.operation(context, to_builtin(self._task.args)).apply()
            if context.lock_entries and not context.check_mode and not result.get("failed"):
                context.fleet_lock.promote(context.lock_entries)
        except HostError as error:
            result = error.result
        except (StackError, ModuleNotFoundError, OSError) as error:
            explained = _to_stack_error(error)
            result = {"failed": True, "msg": str(explained), **explained.details}
        finally:
            context.close()
        return {**result, "warnings": context.warnings} if context.warnings else result

    def _track_progress(self, context: TaskContext) -> contextlib.AbstractContextManager[None]:
        task = self._task
        if task.no_log:
            return contextlib.nullcontext()
        batch_size = 1 if task.run_once else len(context.task_vars["ansible_play_batch"])
        return progress.track_task(
            progress.TaskInfo(context.batch_id, task.name or task.action, batch_size), context.host_name
        )


def _to_stack_error(error: Exception) -> StackError:
    if isinstance(error, StackError):
        return error
    if isinstance(error, ModuleNotFoundError):
        return StackError(
            "The controller lacks a library",
            f"{sys.executable} cannot import {error.name}",
            f"Run: {sys.executable} -m pip install -r {COLLECTION / 'requirements.txt'}",
        )
    return StackError(
        "A file operation failed on the controller", str(error), "Check the path, its owner and the free disk space."
    )
