"""The pure planner's inputs, as a task finds them: the host's variables, and its facts, fresh or saved."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ansible.module_utils.common.validation import check_type_list

from ...module_utils._common.errors import InputError, StackError
from ...module_utils._common.files import read_document, write_document
from ...module_utils._facts.records import FORMAT
from ...module_utils._state.verified_stack import PlanFactsParams, gather_plan_facts
from .._ansible.context import TaskContext
from .._ansible.options import to_builtin
from .._ansible.overlay import Overlay
from .._ansible.private_python import use_python
from .._ansible.unquoted_versions import check_catalog_keys
from .._ansible.variables import parse_boolean
from .._conda.planned_files import read_planned_files
from .._layers import KEYS
from .._os_packages import state as package_state
from .._planner.planner import FILES, RECORDS
from .._planner.profiles import PLAN_VARIABLES, find_root, find_unknown_variables
from .._planner.recorded import list_first_release_records
from .._store.namespaces import Namespace
from .._store.store import ArtifactStore, find_blobs


def read_plan_variables(context: TaskContext, overrides: Mapping[str, Any]) -> dict[str, Any]:
    foreign = [*check_type_list(context.get_variable("stack_foreign_variables") or []), *context.role_defaults]
    variables = {*context.task_vars}.difference(foreign).union(f"stack_{name}" for name in overrides)
    for name in find_unknown_variables(variables, KEYS):
        context.warn(f"gpufleet.stack does not read {name}. If other code does, list it in stack_foreign_variables.")
    check_catalog_keys(context.task_vars.get("stack_catalogue"))
    names = [name for name in (*KEYS, *PLAN_VARIABLES) if f"stack_{name}" in context.task_vars]
    given = {name: context.get_variable(f"stack_{name}") for name in names}
    given |= overrides
    if any(records := _read_recorded_plans(context)):
        given[RECORDS] = records
    if given.get("gpu_config"):
        from .._gpu_config.files import inline_mig_parted_files

        given["gpu_config"] = inline_mig_parted_files(context, given["gpu_config"])
    return given | {FILES: files} if (files := read_planned_files(context, given)) else given


def _read_recorded_plans(context: TaskContext) -> list[list[Any]]:
    """Return the plans that stack_lock_file, stack_bundle and an offline store record, as the run first read them."""
    bundle = context.get_variable("stack_bundle")
    is_offline = parse_boolean("stack_offline", context.get_variable("stack_offline"))
    if not (bundle or is_offline or context.get_variable("stack_lock_file")):
        return []
    path = Path(str(bundle)).expanduser()
    modified_ns = path.stat().st_mtime_ns if bundle and path.is_file() else None

    def read_sources() -> list[list[Any]]:
        from .._store.bundle import archive, signatures

        locked, bundled = [], []
        with contextlib.suppress(StackError):  # the first task that needs the file reports it
            locked = context.fleet_lock.list_imported("plans")
        if modified_ns and is_offline and (signers := signatures.read_signers(context)):
            bundled = archive.list_recorded_plans(signatures.verify_bundle(path, signers, context.store)[0])
        elif modified_ns:
            with contextlib.suppress(StackError):
                bundled = archive.list_recorded_plans(archive.read_manifest(path))
        return [locked, bundled, *(_read_stored_plans(context.store) if is_offline else ())]

    return context.fleet_lock.get_or_create(["recorded plans", str(path), modified_ns, is_offline], read_sources)


def _read_stored_plans(store: ArtifactStore) -> Iterator[list[Any]]:
    bundled = [plan for bundle in store.list_values(Namespace.LOADED_BUNDLES) for plan in bundle.get("plans", ())]
    yield [*bundled, *store.list_values(Namespace.PLAN_VERSIONS)]
    if store.is_from_first_release:
        yield list_first_release_records([blob["name"] for blob in find_blobs(store.list_values(Namespace.BUILDS))])


def build_facts_params(context: TaskContext, overrides: Mapping[str, Any]) -> PlanFactsParams:
    variables = {name: context.get_variable(f"stack_{name}") for name in ("root", "profile", "catalogue")}
    return PlanFactsParams(root=find_root({**variables, **overrides}, KEYS))


def gather_host_facts(context: TaskContext, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    with use_python(context):
        facts: dict[str, Any] = to_builtin(
            context.call(gather_plan_facts, build_facts_params(context, overrides or {}))
        )
        save_facts(context, facts)
    return facts


def save_facts(context: TaskContext, facts: dict[str, Any]) -> None:
    """Write `facts` and the host's package state to `stack_facts_dir`, if that is set."""
    if path := get_output_path(context):
        write_document(path, FORMAT, facts)
        package_state.save_package_state(context, path.parent / package_state.STATE_DIRECTORY / path.name)


def load_saved_facts(context: TaskContext) -> dict[str, Any]:
    path = get_saved_path(context)
    if path is None or (facts := read_document(path, FORMAT)) is None:
        raise InputError(
            "Cannot plan from saved facts",
            f"there is no {path}" if path else "stack_facts_dir is not set",
            "Run plan.yml once against the hosts with stack_facts_dir set, and use the same directory here.",
        )
    return dict(facts, format=FORMAT)


def get_output_path(context: TaskContext, subdirectory: str = "") -> Path | None:
    """Return where to save the host's file. Only --check diverts it, not the check mode of plan.yml."""
    path = get_saved_path(context, subdirectory)
    return path and get_facts_overlay(context).get_write_path(path)


def get_facts_overlay(context: TaskContext) -> Overlay:
    return Overlay.create(context.get_variable("ansible_check_mode"))


def get_saved_path(context: TaskContext, subdirectory: str = "") -> Path | None:
    """Return the host's file in `stack_facts_dir`, if that is set."""
    directory = context.get_variable("stack_facts_dir")
    name = quote(context.task_vars["inventory_hostname"], safe="")
    return Path(directory, subdirectory).expanduser() / f"{name}.json" if directory else None
