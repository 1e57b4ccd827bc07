# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Send the checks' scripts and data to the host, and turn what they found into the task's result."""

from pathlib import Path
from typing import Any

from ..module_utils._common.cache import ArtifactRef
from ..module_utils._common.errors import StackError
from ..module_utils._common.protocol import Result
from ..module_utils._verify.checks import Outcome, judged, outcome
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._executor.operation import Operation
from ..plugin_utils._rollout import stored_plans

SCRIPTS = Path(__file__).parents[2] / "roles/verify/files"


class StackVerify(Operation):
    module = "stack_verify"

    def apply(self) -> Result:
        checks = [self._with_script(check) for check in self.options["checks"] or []]
        if self.context.check_mode or not (checks or self.options["plan"]):
            outcomes = [dict(outcome("skipped", "check mode"), name=check["name"], seconds=0) for check in checks]
        else:
            outcomes = self._run(checks, self.options)
        return judged(outcomes, "Remove the cause, then run verify.yml; site.yml installs whatever is missing.")

    def prefetch(self) -> Result:
        for check in self.options["checks"] or []:
            for file in check["files"].values():
                self._data_file(check, file)
        return {}

    def _with_script(self, check: dict[str, Any]) -> dict[str, Any]:
        ours = SCRIPTS / check["script"]
        path = ours if ours.is_file() else self.context.find_file(check["script"])
        env = {name: str(value) for name, value in check["env"].items()}
        return dict(check, script=path.name, text=path.read_text("utf-8"), env=env)

    def _run(self, checks: list[dict[str, Any]], options: dict[str, Any]) -> list[Outcome]:
        for check in checks:
            check["files"] = {name: self._data_file(check, file) for name, file in check["files"].items()}
        blobs = [blob for check in checks for blob in check["files"].values()]
        held = self.context.call_step("held", {})["held"] if blobs else ()
        order = {"checks": checks, "reboot_required": options["reboot_required"], "applied": options["applied"]}
        order["stack"] = options["plan"] and stored_plans.register_plan(options["plan"], self.context.store)
        reply = self.context.call_step("verify", order, blobs, held)
        if "unrecorded" in reply:
            self.context.warn(
                f"The host could not note this result, so rollback will not know of it: {reply['unrecorded']}"
            )
        return list(reply["checks"])

    def _data_file(self, check: dict[str, Any], file: Any) -> ArtifactRef:
        if not isinstance(file, dict) or not file.get("src"):
            raise StackError(
                f"Cannot run the check '{check['name']}'",
                "one of its files has no src",
                "Write it like {src: data.csv}.",
            )
        return self.context.fetch(file["src"], file.get("checksum"))


class ActionModule(OperationAction):
    operation = StackVerify
