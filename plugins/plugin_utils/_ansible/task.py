"""`RunningTask`: the keywords, variables and files of the task that a worker runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from ansible.errors import AnsibleError, AnsibleFileNotFound
from ansible.plugins.action import ActionBase, VariableLayer

from ...module_utils._common.errors import InputError
from ...module_utils._common.files import data_digest
from ...module_utils._common.secrets import redact, register_secrets
from .options import to_builtin
from .overlay import get_run_id
from .settings import COLLECTION
from .subtask import is_tag_selected
from .variables import parse_variable

_HOST_LISTS = ("ansible_play_hosts_all", "ansible_play_hosts", "ansible_play_batch")


class RunningTask:
    def __init__(self, action: ActionBase, task_vars: dict[str, Any]) -> None:
        self.action, self.task_vars = action, task_vars
        self.warnings: list[str] = []
        self._task, self._loader, self._templar = action._task, action._loader, action._templar
        self._new_variables: dict[str, Any] = {}
        self._new_facts: dict[str, Any] = {}

    @property
    def host_name(self) -> str:
        return str(self.task_vars["inventory_hostname"])

    @property
    def delegate(self) -> str | None:
        return str(self._task.delegate_to) if self._task.delegate_to else None

    @property
    def role_name(self) -> str:
        return str(self._task._role or "")

    @property
    def check_mode(self) -> bool:
        return bool(self._task.check_mode)

    @property
    def diff_mode(self) -> bool:
        return bool(self._task.diff)

    @property
    def run_id(self) -> str:
        """Equal for every host, task, batch and play of one ansible-playbook process."""
        return get_run_id()

    @property
    def task_id(self) -> str:
        """Equal for every host of one task, and new in each run."""
        return str(self._task._uuid)

    @property
    def batch_id(self) -> str:
        """Equal for the hosts that run this task together, and different for every other task or serial batch."""
        batch = self.task_vars["hostvars"]._inventory._restriction
        return data_digest([str(self._task._uuid), min(batch or [""])])

    @property
    def is_job_slice(self) -> bool:
        """Whether this is a slice of an AWX job, whose inventory and groups lack the other slices' hosts.

        No variable says so, but AWX runs the slices as a workflow that it names after their job template.
        """
        workflow_name = self.task_vars.get("tower_workflow_job_name")
        return workflow_name is not None and workflow_name == self.task_vars.get("tower_job_template_name")

    @property
    def is_partial_run(self) -> bool:
        """Whether the run leaves out hosts of the fleet."""
        return bool(self.task_vars.get("ansible_limit")) or self.is_job_slice

    @property
    def base_directory(self) -> Path:
        """The base of relative paths: the directory of the user's playbook, or else the working directory."""
        playbooks = Path(self._loader.get_basedir()).absolute()
        return Path.cwd() if playbooks.resolve() == (COLLECTION / "playbooks").resolve() else playbooks

    @property
    def role_defaults(self) -> set[str]:
        """The names of the variables that the play's roles declare."""
        return {name for role in self._task.get_play().get_roles() for name in role.get_default_vars()}

    @property
    def facts(self) -> dict[str, Any]:
        """`ansible_facts.gpu` of the host that the task is for, once a plan was made."""
        host = self._task.delegate_to or self.task_vars["inventory_hostname"]
        variables = self.task_vars if host == self.task_vars["inventory_hostname"] else self.task_vars["hostvars"][host]
        if "gpu" not in variables.get("ansible_facts", {}):
            raise InputError(
                f"No facts for {host}", "it has no plan in this run", "Include it in the play and in --limit."
            )
        return dict(to_builtin(variables["ansible_facts"]["gpu"]))

    @property
    def host_facts(self) -> dict[str, Any] | None:
        """`ansible_facts.gpu` of the inventory host, even if the task is delegated. None if they were not gathered."""
        return to_builtin(self._templar.template(self.task_vars.get("ansible_facts", {}).get("gpu"))) or None

    def get_variable(self, name: str, default: Any = None) -> Any:
        """Return the variable `name`, templated and converted to built-in types."""
        return self._read_variable(name, self.task_vars) if name in self.task_vars else default

    def get_target_variable(self, name: str) -> Any:
        """Return a variable of the host on which the task runs, which may be a delegate."""
        delegates = self.task_vars.get("ansible_delegated_vars", {})
        return self._read_variable(name, delegates.get(self._task.delegate_to, self.task_vars))

    def set_variables(self, variables: Mapping[str, Any]) -> None:
        """Set host variables like `set_fact`, but without logging them. They are discarded if the task fails."""
        self.task_vars.update(variables)
        self._new_variables |= variables
        self.action.register_host_variables(self._new_variables, VariableLayer.EPHEMERAL_FACT)

    def set_facts(self, facts: dict[str, Any]) -> None:
        self.task_vars["ansible_facts"] = {**self.task_vars.get("ansible_facts", {}), **facts}
        self._new_facts |= facts
        self.action.register_host_variables(self._new_facts, VariableLayer.CACHEABLE_FACT)

    def add_to_group(self, host_name: str, group: str) -> None:
        self.action.add_host(host_name, parent_group_names=[group])

    def for_host(self, name: str) -> Self:
        """Return the context that this task would have on the host `name`, for a `run_once` task that serves all hosts.

        It has that host's variables, files and store. It must not call the host: the connection stays this one's.
        """
        hostvars = self.task_vars["hostvars"]
        # Without _hosts and _hosts_all, each call would list the whole inventory.
        variables = hostvars._variable_manager.get_vars(
            self._task.get_play(), hostvars._inventory.get_host(name), self._task, _hosts=[name], _hosts_all=[name]
        )
        variables |= {key: self.task_vars[key] for key in _HOST_LISTS}
        context = type(self)(self.action, variables)
        context._templar = self._templar.copy_with_new_env(available_variables=variables)
        context.warnings = self.warnings
        return context

    def is_tag_selected(self, tag: str, ignore_always: bool = False) -> bool:
        return is_tag_selected(self.action, self.task_vars, tag, ignore_always)

    def warn(self, *messages: str) -> None:
        self.warnings += [message for message in dict.fromkeys(map(redact, messages)) if message not in self.warnings]

    def find_file(self, name: str) -> Path:
        """Find a file or directory as `copy` finds its `src`, or else in the working or an inventory's directory."""
        try:
            return Path(self.action._find_needle("files", name))
        except AnsibleFileNotFound as error:
            searched = [Path(path) for path in error.paths]
        sources = [Path(source) for source in self.task_vars.get("ansible_inventory_sources", ())]
        directories = [Path.cwd(), *(path if path.is_dir() else path.parent for path in sources if path.exists())]
        candidates = [directory / Path(name).expanduser() for directory in directories]
        for path in filter(Path.exists, candidates):
            return path
        internal = [(COLLECTION / directory).resolve() for directory in ("playbooks", "roles")]
        searched = [path for path in searched if not any(map(path.resolve().is_relative_to, internal))]
        raise InputError(
            f"Cannot find {name}",
            f"the controller has no {' or '.join(dict.fromkeys(map(str, [*searched, *candidates])))}",
            "Give an absolute path, or one relative to the inventory, the working directory or your playbook.",
        )

    def read_file(self, path: Path) -> bytes:
        """Return the content of a file on the controller, decrypted if it is in a vault."""
        decrypted_path = self._loader.get_real_file(str(path.absolute()))
        try:
            return Path(decrypted_path).read_bytes()
        finally:
            self._loader.cleanup_tmp_file(decrypted_path)

    def _read_variable(self, name: str, variables: Mapping[str, Any]) -> Any:
        templar = (
            self._templar
            if variables is self.task_vars
            else self._templar.copy_with_new_env(available_variables=variables)
        )
        try:
            value = to_builtin(templar.template(variables[name])) if name in variables else None
        except AnsibleError as error:
            raise InputError(f"Cannot template {name}", str(error), "Correct its template.") from error
        value = parse_variable(name, value, self.task_vars.get("ansible_inventory_sources", ()))
        register_secrets(value)
        return value
