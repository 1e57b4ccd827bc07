"""stack_bundle: fetch the artifacts of the hosts' plans, write them to a bundle, and load one."""

import importlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from ...module_utils._common.errors import ConflictError, ParameterError
from ...module_utils._common.files import file_digest
from ...module_utils._common.protocol import Result
from .._ansible.artifacts import publish
from .._ansible.context import TaskContext
from .._ansible.overlay import get_run_directory
from .._lock.plan_versions import check_plan, lock_plan
from .._planner.recorded import record_plan
from .._store.bundle import signatures
from .._store.bundle.archive import Base, Manifest
from .._store.bundle.controller import list_controller_members
from .._store.bundle.delta import read_bases
from .._store.bundle.loader import load_bundle
from .._store.bundle.writer import BundleWriter
from .executor import Executor
from .operation import Operation
from .sizes import format_size


def add_to_bundle(context: TaskContext, artifacts: Iterable[Path], plan: Mapping[str, Any] | None) -> None:
    """Add files of the store, and the versions of the `plan` that needs them, to this run's next bundle."""
    get_run_directory().mkdir(exist_ok=True)
    with (get_run_directory() / "bundle-plans").open("a") as listing:
        listing.write(json.dumps(record_plan(plan), sort_keys=True) + "\n" if plan else "")
    if plan and (entry := lock_plan(context.fleet_lock, plan)):
        context.fleet_lock.prepare_bundle([entry])
    with (get_run_directory() / "bundle").open("a") as listing:
        listing.write("".join(f"{path.relative_to(context.store.root)}\n" for path in artifacts))


def _pop_lines(file_name: str) -> list[str]:
    """Delete a listing that `add_to_bundle` wrote, and return its distinct lines in sorted order."""
    listing = get_run_directory() / file_name
    lines = sorted(set(listing.read_text().split("\n")) - {""})
    listing.unlink()
    return lines


class FetchPython(Operation[None]):
    """Fetches the private Python for `platform`, which has the facts machine, glibc and kernel."""

    argument_spec: ClassVar = {"platform": {"type": "dict"}}

    def prefetch(self) -> Result:
        from .._conda.bootstrap import OLDEST_PLATFORM, fetch_python  # imports the solver's libraries

        fetch_python(self.context, OLDEST_PLATFORM | self.options["platform"])
        return {}


class Bundle(Operation[None]):
    module = "stack_bundle"
    constraints: ClassVar = {"required_if": [("state", "loaded", ["path"]), ("state", "written", ["path"])]}

    def apply(self) -> Result:
        if self.options["state"] == "fetched":
            return self._fetch()
        bundle = Path(self.options["path"]).absolute()
        if self.options["state"] == "loaded":
            return self._load(bundle)
        if not self.options["signing_key"]:
            return self._write(bundle, None)
        with signatures.open_key_file(self.context, self.options["signing_key"]) as key_file:
            return self._write(bundle, signatures.BundleSigner(bundle, key_file))

    def _fetch(self) -> Result:
        context = self.context
        platforms = [{"machine": machine} for machine in self.options["machines"] or ()]
        artifacts, plan = set(), None
        for task in self.options["tasks"] or ():
            operation = importlib.import_module(f"...action.{task['module']}", __package__).ActionModule.operation
            task_context = context.derive(delegate_to=task["delegate_to"])
            artifacts |= operation(task_context, task["options"]).list_artifacts()[1]
            context.warn(*task_context.warnings)
        if not platforms and self.options["tasks"] is None:
            executor = Executor(context, context.get_variable("stack_plan"))
            if not context.settings.offline:  # offline, the inspection checks the hosts that would change
                check_plan(context.fleet_lock, executor.plan.document, executor.roles, check_mode=True)
            artifacts, plan = executor.list_artifacts(), executor.plan.document
            platforms = [context.facts] if context.facts.get("private_python") else []
        for platform in platforms:
            artifacts |= FetchPython(context.derive(), {"platform": platform}).list_artifacts()[1]
        add_to_bundle(context, artifacts, plan)
        return {"changed": False, "files": len(artifacts)}

    def _load(self, bundle: Path) -> Result:
        """The store is a cache, so filling it is no change."""
        loaded = load_bundle(bundle, self.context.store, signatures.read_signers(self.context))
        self.context.warn(*loaded.list_warnings(bundle))
        return {"changed": False, "path": str(bundle), "files": loaded.file_count, "signer": loaded.signer}

    def _write(self, bundle: Path, signer: signatures.BundleSigner | None) -> Result:
        options, variables = self.options, self.context.task_vars
        if failed_hosts := sorted(set(variables["ansible_play_hosts_all"]) - set(variables["ansible_play_hosts"])):
            reason = f"it would lack {', '.join(failed_hosts)}"
            raise ConflictError("No bundle was written", reason, "Fix the errors above, or exclude them with --limit.")
        used, plans = _pop_lines("bundle"), map(json.loads, _pop_lines("bundle-plans"))
        store, bases = self.context.store, self._read_bases(bundle)
        controller_members = list_controller_members(store, options["pip_args"]) if options["controller"] else {}
        writer = BundleWriter(store, used, controller_members, options["hosts"], plans, bases)
        changed, previous_entries = writer.update(bundle, self.context.check_mode)
        changed |= self._update_signature(bundle, signer, changed)
        entries = writer.manifest["files"]
        sides = {"before": previous_entries, "after": entries}
        diff = {side: "".join(sorted(f"{entry['name']}\n" for entry in sides[side].values())) for side in sides}
        size = sum(entry["size"] for entry in entries.values())
        description = {
            "path": str(bundle),
            "files": len(entries),
            "size": size,
            "sha256": None if self.context.check_mode else file_digest(bundle),
        }
        summary = f"{bundle}: {len(entries)} files, {format_size(size)}, SHA-256 {description['sha256']}"
        summary += f"\n{signatures.get_signature_path(bundle)}: signed with {signer.fingerprint}" if signer else ""
        return {
            "changed": changed,
            "summary": summary + _describe_bases(writer.manifest),
            "bases": [base["name"] for base in writer.manifest.get("bases", ())],
            **description,
            **publish(bundle=description),
            **({"diff": diff} if self.context.diff_mode else {}),
        }

    def _update_signature(self, bundle: Path, signer: signatures.BundleSigner | None, is_rewritten: bool) -> bool:
        """Return whether the bundle gets a new signature."""
        path, check_mode = signatures.get_signature_path(bundle), self.context.check_mode
        if is_rewritten and signatures.read_signature(bundle):
            if not signer:
                self.context.warn(f"Removing {path}, which is for the previous content. Set bundle_signing_key.")
            if not check_mode:
                path.unlink()
        if not signer or (not is_rewritten and signer.is_signed()):
            return False
        if not check_mode:
            signer.sign()
        return True

    def _read_bases(self, bundle: Path) -> list[Base]:
        if not self.options["base"]:
            return []
        path = self.context.find_file(self.options["base"])
        if not path.is_file():
            raise ParameterError("bundle_base", str(path), "a bundle or its manifest.json", "Name the file.")
        if bundle.exists() and bundle.samefile(path):
            reason = "it is also bundle_base, which the delta would replace"
            raise ConflictError(f"Cannot write {bundle}", reason, "Give the delta a new name in stack_bundle.")
        return read_bases(path)


def _describe_bases(manifest: Manifest) -> str:
    if "bases" not in manifest:
        return ""
    size = sum(entry["size"] for base in manifest["bases"] for entry in base["files"].values())
    names = ", ".join(base["name"] for base in manifest["bases"])
    return f"\nIt is a delta, which omits {format_size(size)} in {names}"
