"""Check an environment's candidate and put it in service, before a later layer installs into that environment."""

from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, ClassVar

from ...module_utils._common.protocol import Result
from ...module_utils._verify import host
from ...module_utils._verify.checks import evaluate_results, summarize_results
from .._ansible.options import to_builtin
from .._conda.operation import StagedEnv
from .._executor import progress
from .._executor.graph import GraphBuilder, Outputs
from .operation import SCRIPTS, Verify, get_reboot_required

if TYPE_CHECKING:
    from .._executor.state import ExecutionState


class VerifyCandidates(Verify):
    module = ""
    argument_spec: ClassVar = {**Verify.argument_spec, "prefixes": {"type": "list", "elements": "str"}}
    is_handler = True

    def apply(self, state: "ExecutionState | None" = None) -> Result:
        """`state` gets the results that passed, so that the final checks do not repeat them."""
        progress.mark_read_only()
        if self.context.check_mode:
            return {"changed": False}
        reply = self._run_checks(host.verify_candidates, self._build_params() | {"prefixes": self.options["prefixes"]})
        self._warn_about_reply(reply)
        if state:
            state.passed_checks += [result for result in reply["checks"] if result["status"] == "passed"]
            if reply["unswitched"]:
                state.verification = summarize_results(reply["checks"])
        next_step = (
            "Remove the cause or request other versions, then run this playbook again. "
            f"The previous generation of {', '.join(reply['unswitched'])} is in service."
        )
        checks = evaluate_results(reply["checks"], next_step)["checks"]
        return {"changed": False, "checks": checks, "backups": reply["backups"]}


def add_candidate_checks(graph: GraphBuilder, layer_name: str, executables: Iterable[str | None]) -> None:
    """Add a node that switches the staged environments which contain `executables`, unless an earlier node does."""
    paths = [PurePosixPath(path) for path in executables if path]
    switched = {env for node in graph.nodes if node.operation is VerifyCandidates for env in node.depends_on}
    nodes = {
        options["prefix"]: node
        for node, options in zip(graph.get_nodes("envs"), graph.document.get("envs", ()))
        if node.operation is StagedEnv
        and node not in switched
        and any(path.is_relative_to(options["prefix"]) for path in paths)
    }

    def build_options(outputs: Outputs) -> dict[str, Any]:
        checks = [check for check in graph.document["checks"] if check.get("prefix") in nodes]
        return {
            "checks": to_builtin(list(filter(_needs_only_environment, checks))),
            "plan": graph.document,
            "reboot_required": get_reboot_required(graph, outputs),
            "applied": True,
            "prefixes": list(nodes),
        }

    if nodes:
        title = f"Check the environment before {layer_name}"
        graph.add(title, VerifyCandidates, build_options, depends_on=nodes.values())


def _needs_only_environment(check: dict[str, Any]) -> bool:
    """A user's script, or one in R, may need what a later layer installs."""
    script = SCRIPTS / check["script"]
    return script.parent == SCRIPTS and script.is_file() and script.suffix != ".R"
