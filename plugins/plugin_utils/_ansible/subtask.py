"""A variant of the running task, with its own `become`, `delegate_to` and check mode, in the same worker process."""

from typing import Any

from ansible._internal._task import TaskContext as AnsibleTaskContext
from ansible.executor.module_common import _apply_action_arg_defaults
from ansible.executor.process import worker
from ansible.executor.task_executor import TaskExecutor
from ansible.playbook.block import Block
from ansible.playbook.play import Play
from ansible.playbook.task import Task
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import action_loader
from ansible.template import Templar

from .connection import set_ssh_defaults


def create_subtask(
    action: ActionBase,
    task_vars: dict[str, Any],
    become: bool,
    delegate_to: str | None,
    check_mode: bool,
    reconnect: bool = False,
) -> tuple[ActionBase, dict[str, Any]]:
    """Return an action and its variables, set up as Ansible does for a task with these keywords.

    With `reconnect`, the connection is created from `task_vars` even if no keyword requires a new one.
    """
    task = action._task.copy(exclude_parent=True)
    task._parent, task.check_mode = action._task._parent, check_mode
    if not (become or delegate_to or reconnect):
        return type(action)(task, action._connection, action._play_context, action._loader, action._templar), task_vars

    task.become, task.delegate_to = become or task.become, delegate_to or task.delegate_to
    task_vars = dict(task_vars)
    process = worker.current_worker
    with AnsibleTaskContext.create(task, task_vars, process._host.name):
        templar = AnsibleTaskContext.current().task_templar
        executor = TaskExecutor(
            process._host, None, process._loader, process._shared_loader_obj, None, process._variable_manager
        )
        executor._calculate_delegate_to()
        # The worker's play context is the play's own, without the credentials of this host.
        play_context = executor._play_context = process._play_context.set_task_and_variable_override(
            task, task_vars, templar
        )
        play_context.post_validate(templar)
        play_context.remote_addr = play_context.remote_addr or process._host.address
        target_vars = task_vars["ansible_delegated_vars"][task.delegate_to] if task.delegate_to else task_vars
        target_templar = templar.extend(variables=target_vars)
        connection_name = target_templar.template(target_vars.get("ansible_connection") or task.connection)
        connection = executor._connection = executor._get_connection(target_vars, target_templar, connection_name)
        executor._set_connection_options(target_vars, target_templar)
    return type(action)(
        task, connection, play_context, action._loader, Templar._from_template_engine(templar)
    ), task_vars


def run_action(action: ActionBase, task_vars: dict[str, Any], name: str, args: dict[str, Any]) -> dict[str, Any]:
    """Run the action plugin `name` with `args` and the user's module_defaults, on the connection of `action`."""
    task = action._task.copy(exclude_parent=True)
    task._parent, task.action = action._task._parent, name
    task.args = _apply_action_arg_defaults(name, action._task, args, action._templar)
    set_ssh_defaults(action._connection)  # a reboot opens the connection that the later tasks share
    plugin = action_loader.get(name, task, action._connection, action._play_context, action._loader, action._templar)
    return dict(plugin.run(task_vars=task_vars))


def is_tag_selected(action: ActionBase, task_vars: dict[str, Any], tag: str, ignore_always: bool) -> bool:
    """Return whether --tags and --skip-tags would run the task if it also had `tag`."""
    task = Task(block=Block(play=Play()))  # without the parents, whose tags the running task has inherited
    task.tags = [tag, *(name for name in action._task.tags if name != "always" or not ignore_always)]
    return bool(task.evaluate_tags(task_vars["ansible_run_tags"], task_vars["ansible_skip_tags"], task_vars))
