"""The operations of the modules host_report and fleet_report."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...module_utils._common.changes import Changes
from ...module_utils._common.errors import InputError, StackError
from ...module_utils._common.files import format_document
from ...module_utils._common.managed_files import describe_backups, remove_managed, write_managed
from ...module_utils._common.protocol import Result
from .._ansible.artifacts import publish
from .._ansible.context import TaskContext
from .._ansible.options import to_builtin
from .._ansible.settings import DEFAULT_ROOT
from .._ansible.terminal import show_summary
from .._ansible.variables import parse_boolean
from .._catalog.catalog import Catalog
from .._executor.executor import Executor
from .._executor.graph import Options, Outputs
from .._executor.operation import Operation
from .._executor.planning import gather_host_facts, load_saved_facts, read_plan_variables
from .._executor.previewer import list_prefixes
from .._planner.planner import build_shared_plan
from .._planner.stack.extensions import validate_extensions
from .environments import compare_environment
from .fleet import FORMAT, SCHEMA, build_report, format_findings
from .host import build_entry, build_error_entry
from .package_lists import PackageListLoader, restore_package_lists
from .page import render_page
from .records import Drift, HostEntry, Report
from .saved_state import load_saved_state, prune_saved_lists, read_state
from .sbom_files import SbomLoaders, build_sbom_loaders, write_sboms


def evaluate_host(context: TaskContext, use_saved_facts: bool) -> HostEntry:
    """Compare the host with its plan. Malformed facts or state raise `InputError`."""
    facts = load_saved_facts(context) if use_saved_facts else gather_host_facts(context)
    try:
        _validate_json(facts)
        entry = _compare_with_plan(context, facts, use_saved_facts)
        _validate_json(entry)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot read the facts or state of {context.host_name}",
            f"they are malformed ({type(error).__name__}: {error})".encode(errors="backslashreplace").decode(),
            "Run report.yml against the host, which saves them again.",
        ) from error
    return entry


def _compare_with_plan(context: TaskContext, facts: Mapping[str, Any], use_saved_facts: bool) -> HostEntry:
    context.task_vars["ansible_facts"] = {"gpu": facts}
    plan, plan_error, catalog = None, None, Catalog()
    prefixes: list[str] = []
    environments: list[Options] = []
    try:
        extended = Catalog(context.get_variable("stack_catalogue"))
        validate_extensions(extended)
        catalog = extended
        plan = build_shared_plan(read_plan_variables(context, {}), facts)
        environments = [node.resolve_options(Outputs()) or {} for node in Executor(context, plan, ["envs"]).nodes]
        prefixes = [] if use_saved_facts else list_prefixes(context, plan)
    except StackError as error:
        plan_error = str(error)
    root = plan["root"] if plan else context.get_variable("stack_root") or DEFAULT_ROOT
    state = load_saved_state(context) if use_saved_facts else read_state(context, root, prefixes, facts)
    if state and use_saved_facts:
        state["package_lists"] = restore_package_lists(context, state)
    drift: list[Drift] = []
    has_built_wheels = bool(plan and "gpufleet.stack.source_build" in plan["roles"])
    try:
        for options in environments:
            if state and options.get("prefix") in state["envs"]:  # or it joined the plan after the state was saved
                drift += compare_environment(
                    context, options, facts, state["envs"][options["prefix"]], has_built_wheels
                )
    except StackError as error:
        plan_error = str(error)
    return build_entry(facts, plan, state, catalog, drift, plan_error)


def _validate_json(data: Any) -> None:
    """Raise ValueError if `data` has NaN, Infinity or a lone surrogate."""
    json.dumps(data, allow_nan=False, ensure_ascii=False).encode()


class HostReport(Operation[None]):
    module = "host_report"

    def apply(self) -> Result:
        return {"changed": False, "host": evaluate_host(self.context, self.options["saved_facts"])}


class FleetReport(Operation[None]):
    module = "fleet_report"

    def apply(self) -> Result:
        host_names = list(map(str, self.context.task_vars["ansible_play_hosts_all"]))
        # ansible-runner sets this variable to its artifact directory, which it copies back from a remote worker.
        directory = Path(self.options["dest"] or os.environ.get("AWX_ISOLATED_DATA_DIR") or "reports").absolute()
        if patterns := self.options["merge"]:
            from .merge import find_reports, merge_reports

            report, sbom_loaders = merge_reports(find_reports(patterns, directory), host_names)
        else:
            report, sbom_loaders = self._build_report(host_names)
        limit_file, changes = directory / "selected.limit", Changes(check_mode=False)
        is_dry_run = self.context.get_variable("ansible_check_mode")  # later runs act on the limit file
        if not is_dry_run:
            remove_managed(limit_file, changes)  # it belongs to the previous report
            if not (patterns or parse_boolean("stack_saved_facts", self.context.get_variable("stack_saved_facts"))):
                prune_saved_lists(self.context)
        write_managed(directory / "report.json", format_document(FORMAT, dict(report)), changes)
        write_managed(directory / SCHEMA.name, SCHEMA.read_text("utf-8"), changes)
        write_managed(directory / "report.html", render_page(report), changes)
        write_sboms(directory, sbom_loaders, changes)
        for message in describe_backups(changes):
            self.context.warn(message)
        summary = [*format_findings(report), f"see {directory / 'report.html'}"]
        selection = {}
        if self.options["query"]:
            from .selection import format_limit_file, select_hosts

            selected = selection["selected"] = select_hosts(report, self.options["query"])
            if is_dry_run:
                summary += [f"the query selected {len(selected)}; without --check, they are written to {limit_file}"]
            else:
                write_managed(limit_file, format_limit_file(selected), changes)
                summary += [f"the query selected {len(selected)}; to run on them, pass", f"--limit @{limit_file}"]
        return show_summary(summary) | {"summary": summary} | selection | publish(report=report, **selection)

    def _build_report(self, host_names: Sequence[str]) -> tuple[Report, SbomLoaders]:
        loader = PackageListLoader()
        entries = {name: self._load_entry(name, loader) for name in host_names}
        return build_report(entries, loader.build_records(entries)), build_sbom_loaders(loader.documents)

    def _load_entry(self, host_name: str, loader: PackageListLoader) -> HostEntry:
        context = self.context.for_host(host_name)
        try:
            is_saved = self.options["saved_facts"] and parse_boolean(
                "stack_saved_facts", context.get_variable("stack_saved_facts")
            )
            if entry := evaluate_host(context, use_saved_facts=True) if is_saved else self._find_entry(context):
                loader.load_documents(context, entry["package_lists"])
                return entry
        except (StackError, OSError) as error:
            return build_error_entry("unread", str(error))
        reason = f"results={self.options['results']} names no result"
        raise InputError(f"Cannot report on {host_name}", reason, "Register host_report.")

    def _find_entry(self, context: TaskContext) -> HostEntry | None:
        """Return the entry from the host's last registered result that was not skipped."""
        variables, names = context.task_vars, self.options["results"]
        for name in reversed(names):
            if name in variables and not (result := to_builtin(variables[name])).get("skipped"):
                problem = result.get("msg", "").removeprefix("Task failed: ")
                return result.get("host") or build_error_entry(
                    "unreachable" if result.get("unreachable") else "unread",
                    problem or "The host has no usable Python; site.yml installs one.",
                )
        return None
