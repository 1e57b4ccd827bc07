# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""stack_rollback on the controller."""

import re
from typing import Any, ClassVar

from ..module_utils._common.protocol import Result
from ..module_utils._state.rollback import prepare_upgrade, restore_environments, verify_restored
from ..module_utils._verify.checks import evaluate_results, skip_checks
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._ansible.options import to_builtin
from ..plugin_utils._catalog.catalog import Catalog
from ..plugin_utils._conda.backups import report_backups
from ..plugin_utils._executor.operation import Operation
from ..plugin_utils._layers import KEYS
from ..plugin_utils._planner import profiles
from ..plugin_utils._planner.stack.pins import KEEP
from ..plugin_utils._rollout import stored_plans
from ..plugin_utils._rollout.states import cluster_of


class StackRollback(Operation):
    module = "stack_rollback"
    constraints: ClassVar = {"required_if": [("stage", "prepare", ["plan"])]}

    def apply(self) -> Result:
        if self.options["stage"] == "prepare":
            return self._prepare(self.options["plan"])
        question: Any = {"root": self._root(), **{key: self.options[key] for key in ("to", "reboot_required")}}
        if self.options["stage"] == "restore":
            return self._restore(question)
        checks: Any = skip_checks(["all"]) if self.context.check_mode else None
        return evaluate_results(
            checks or list(map(dict, self.context.call(verify_restored, question)["checks"])),
            "Remove the cause, then run verify.yml.",
        )

    def _prepare(self, plan: dict[str, Any]) -> Result:
        result = self.context.call(prepare_upgrade, stored_plans.register_plan(plan, self.context.store))
        return {
            "proven": result["is_verified"],
            "cluster": cluster_of(
                plan, self.context.get_variable("h2o_service_cluster"), self.context.task_vars["groups"]
            ),
        }

    def _restore(self, question: Any) -> Result:
        result = to_builtin(self.context.call(restore_environments, question))
        report_backups(self.context, result, result["backups"])
        plan, driver = result.pop("plan"), result.pop("driver")
        for prefix in result.pop("removed_prefixes"):
            self.context.warn(f"{prefix} was removed, and its earlier state with it. site.yml can make it again.")
        may_change = self.context.get_variable("stack_driver") != KEEP
        wanted = driver if driver and may_change and re.fullmatch(r"[0-9.]+", driver) else None
        back = stored_plans.build_rollback_plan(plan, wanted) if plan else {"roles": []}
        if back["roles"] and not stored_plans.is_registered(plan, self.context.store):
            self.context.warn(
                f"Only the environments go back, and not the work of {', '.join(back['roles'])}: "
                "this controller's store does not know the host's earlier plan. Use site.yml with the old inventory."
            )
            back = {"roles": []}
        if wanted and not back.get("nvidia", {}).get("driver"):
            self.context.warn(
                f"The NVIDIA driver does not go back to {wanted}. Set stack_driver and run upgrade.yml for that."
            )
        return dict(result, plan=back if back["roles"] else {"roles": []})

    def _root(self) -> str:
        """Without a plan: the inventory may now ask for one that is impossible."""
        root = self.context.get_variable("stack_root")
        if not root:
            catalog = Catalog(self.context.get_variable("stack_catalogue"))
            root = profiles.resolve_options(
                str(self.context.get_variable("stack_profile") or "base"), {}, KEYS, catalog
            )["root"]
        return str(root)


class ActionModule(OperationAction):
    operation = StackRollback
