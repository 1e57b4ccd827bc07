"""The stages in which an H2O cluster changes: describe, configure, stop, start and wait.

Each member decides alone whether it is up to date. If one is not, all members run the stages as peers. Ansible ends
each task on all hosts before the next, so a stage can read every member's output of an earlier stage.
"""

import json
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, TypedDict

from ...module_utils._common.errors import ConflictError, ParameterError
from ...module_utils._common.protocol import Result
from ...module_utils._h2o.node import inspect_node, read_node_facts
from ...module_utils._h2o.service import ConfigureParams, configure_node, start_service, stop_service, wait_for_cluster
from .._ansible.context import HostCall
from .._ansible.overlay import get_run_directory
from .._executor.operation import Operation
from .._executor.state import ExecutionState
from .cluster import Cluster, compute_heap_mb, select_address
from .configuration import Configuration, compute_settings_digest
from .release import Release

DESCRIBE_TITLE = "Read the state of the H2O node"
CONFIGURE_TITLE = "Configure the H2O node"


class DescribeOutput(TypedDict):
    member_file: str | None  # a `Member` as JSON, or None if the cluster is up to date


class ConfigureOutput(TypedDict):
    restart: bool


class _Stage[Output](Operation[Output]):
    argument_spec: ClassVar = {
        "members": {"type": "list", "elements": "str"},
        "settings": {"type": "dict"},  # a `NodeSettings`
        "input": {"type": "raw"},  # this host's output of the earlier stage
        "timeout": {"type": "int"},
    }

    def prefetch(self) -> Result:
        return {}

    @cached_property
    def _release(self) -> Release:
        return Release(self.options["settings"]["version"], self.context.settings.catalog)

    def _collect_outputs(self, title: str, key: str) -> dict[str, Any]:
        """Return the output `key` of the stage `title` for each member. Fail unless all members have completed it."""
        values = {host: ExecutionState.load(host).outputs.get(title, {}).get(key) for host in self.options["members"]}
        values[self.context.host_name] = self.options["input"][key]
        if missing_hosts := [host for host, value in values.items() if value is None]:
            raise ConflictError(
                "Cannot change the H2O cluster",
                f"{', '.join(missing_hosts)} failed, or is not in this batch",
                "Run the whole group in one batch, with no --limit inside it.",
            )
        return values

    @property
    def _must_restart(self) -> bool:
        return any(self._collect_outputs(CONFIGURE_TITLE, "restart").values())


class DescribeNode(_Stage[DescribeOutput]):
    def build_inspection(self) -> HostCall:
        return HostCall(inspect_node, self._settings_digest)

    def inspect(self, reply: Result) -> Result | None:
        settings, status = self.options["settings"], reply["status"]
        is_up_to_date = (
            status
            and status["ip"] == select_address(settings["address"], status["addresses"], len(self.options["members"]))
            and status["heap_mb"] == compute_heap_mb(settings["heap"], status["memory_mb"])
        )
        return {"changed": False, "member_file": None} if is_up_to_date else None

    def apply(self) -> Result:
        from .credentials import Credentials

        settings, host = self.options["settings"], self.context.host_name
        if host not in self.options["members"]:
            next_step = "Set it only for the hosts of that group."
            raise ParameterError("cluster", settings["cluster"], f"an inventory group that contains {host}", next_step)
        if settings["cluster"] and self.context.is_job_slice:
            raise ConflictError(
                f"Cannot change the H2O cluster {settings['cluster']}",
                "an AWX job slice has only a part of that group, and would split the cluster",
                "Skip the tag h2o in the sliced job template, and run that tag in a template without slices.",
            )
        self.context.hide_module_output()  # it contains the credentials
        facts = self.context.call(read_node_facts, None)
        member = {**settings, **facts, "settings_digest": self._settings_digest}
        member["new_credentials"] = None if facts["credentials"] else Credentials.generate().to_dict()
        # The peers read this 0600 file, so no result contains a secret. It is deleted when the run ends.
        with tempfile.NamedTemporaryFile("w", dir=get_run_directory(), delete=False) as stream:
            json.dump(member, stream)
        return {"changed": False, "member_file": stream.name}

    @property
    def _settings_digest(self) -> str:
        return compute_settings_digest(self.options["settings"], self.options["members"], self._release)


class ConfigureNode(_Stage[ConfigureOutput]):
    def apply(self) -> Result:
        paths = self._collect_outputs(DESCRIBE_TITLE, "member_file")
        cluster = Cluster({host: json.loads(Path(path).read_bytes()) for host, path in paths.items()})
        configuration = Configuration(cluster, self.context.host_name, self._release)
        user = self.options["settings"]["user"]
        result = self.context.call(
            configure_node, ConfigureParams(user=user, files=configuration.files, node=configuration.record)
        )
        for path, backup_path in result.get("backups", {}).items():
            self.context.warn(f"{path} is unmanaged or was modified. Its backup is {backup_path}.")
        return result


class StopNode(_Stage[None]):
    def apply(self) -> Result:
        return self.context.call(stop_service, None) if self._must_restart else {"changed": False}


class StartNode(_Stage[None]):
    def apply(self) -> Result:
        return self.context.call(start_service, None) if self._must_restart else {"changed": False}


class WaitForCluster(_Stage[None]):
    def apply(self) -> Result:
        if self.context.check_mode:
            return {"changed": False}
        return self.context.call(wait_for_cluster, self.options["timeout"])
