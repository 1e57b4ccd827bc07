# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""stack_store, which works on the controller alone."""

from dataclasses import asdict

from ..module_utils._common.errors import StackError
from ..module_utils._common.protocol import Result
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._executor.operation import Operation
from ..plugin_utils._store import upkeep


class StackStore(Operation):
    module = "stack_store"

    def apply(self) -> Result:
        days = self.options["unused_days"]
        if days < 1:
            raise StackError(f"Cannot use unused_days={days}", "a running play may need those files", "Give 1 or more.")
        items = upkeep.contents(
            self.context.store, list(map(self.context.find_file, self.options["lock_dirs"])), self.context.read_file
        )
        pruning = self.options["prune"] and not self.context.store.offline
        if self.options["prune"] and not pruning:
            self.context.warn("Nothing is pruned while stack_offline is set, since nothing could be fetched again.")
        for path in filter(upkeep.is_missing, upkeep.list_lock_paths(self.context.store)) if pruning else ():
            self.context.warn(f"{path} held locks in an earlier run and no longer exists, so it protects no packages.")
        doomed = [item for item in items if pruning and item.is_prunable(days)]
        kept = [item for item in items if not (pruning and item.is_prunable(days))]
        if pruning and not self.context.check_mode:
            upkeep.prune(self.context.store, doomed, days)
        return {
            "changed": bool(doomed),
            "path": str(self.context.store.root),
            "blobs": [asdict(item) for item in kept],
            "size": sum(item.size for item in kept),
            "freed": sum(item.size for item in doomed),
            "diff": {"before": "".join(f"{item.name}\n" for item in doomed), "after": ""},
        }


class ActionModule(OperationAction):
    operation = StackStore
