# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""stack_bundle, which works on the controller alone."""

import uuid
from pathlib import Path
from typing import Any, ClassVar

from ..module_utils._common.files import file_digest
from ..module_utils._common.protocol import Result
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._ansible.artifacts import publish
from ..plugin_utils._ansible.context import DRY_RUN_PREFIX
from ..plugin_utils._executor.operation import Operation
from ..plugin_utils._store import upkeep
from ..plugin_utils._store.bundle import archive
from ..plugin_utils._store.bundle.controller import controller_members
from ..plugin_utils._store.bundle.loader import load_bundle


class StackBundle(Operation):
    module = "stack_bundle"
    constraints: ClassVar = {"required_if": [("state", "written", ["gathering"])]}

    def apply(self) -> Result:
        bundle = Path(self.options["path"]).absolute()
        if self.options["state"] == "written":
            return self._write(bundle, self.options)
        gathering = (DRY_RUN_PREFIX if self.context.check_mode else "") + uuid.uuid4().hex
        result = {"changed": False, "path": str(bundle), "gathering": gathering}
        if self.options["state"] == "loaded":  # the store is a cache, so filling it is no change
            loaded = load_bundle(bundle, self.context.store)
            for path in loaded.newer_locks:
                self.context.warn(
                    f"Keeping {path}, which is newer than the lock in {bundle}. Delete it to use the bundle's."
                )
            result["files"] = loaded.file_count
        return result

    def _write(self, bundle: Path, options: dict[str, Any]) -> Result:
        listing = self.context.store.gathered(options["gathering"])
        used = set(listing.read_text().split("\n")) - {""}
        listing.unlink()
        passing = tuple(f"refs/{kind}/" for kind in upkeep.PASSING_KINDS)
        members = {
            f"store/{name}": self.context.store.overlay.get_read_path(self.context.store.root / name)
            for name in used
            if not name.startswith(passing)
        }
        if options["controller"]:
            members |= controller_members(self.context.store, options["pip_args"])
        names = {blob["sha256"]: blob["name"] for _kind, blob in upkeep.list_references(self.context.store)}
        manifest = archive.manifest_of(members, names, options["hosts"])

        before = archive.read_replaceable_manifest(bundle)
        changed = before != manifest or not archive.is_whole(bundle)
        if not self.context.check_mode:
            archive.remove_partial_files(bundle.parent)
        if changed and not self.context.check_mode:
            archive.write(bundle, manifest, members)
        sides = {"before": before, "after": manifest}
        diff = {
            side: "".join(sorted(f"{item['name']}\n" for item in value["files"].values()))
            for side, value in sides.items()
        }
        made = {
            "path": str(bundle),
            "files": len(members),
            "size": sum(item["size"] for item in manifest["files"].values()),
            "sha256": None if self.context.check_mode else file_digest(bundle),
        }
        return {
            "changed": changed,
            **made,
            **publish(bundle=made),
            **({"diff": diff} if self.context.diff_mode else {}),
        }


class ActionModule(OperationAction):
    operation = StackBundle
