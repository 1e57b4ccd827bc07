"""The operation of nvidia_stack."""

import contextlib
import functools
from collections.abc import Mapping
from typing import Any, TypedDict, cast

from ...module_utils._common.protocol import Result
from ...module_utils._common.secrets import Secret
from ...module_utils._facts.gather import gather_facts
from ...module_utils._facts.records import HostFacts
from ...module_utils._nvidia.context import MOK, MokParams, NvidiaParams
from ...module_utils._nvidia.reconcile import NvidiaInspection, inspect_nvidia, install_nvidia
from ...module_utils._nvidia.selection import Selection, select_versions
from ...module_utils._nvidia.specs import NvidiaSpec
from ...module_utils._os_packages.selection import matches_version, select_for_os
from .._ansible.context import HostCall, HostError
from .._ansible.options import to_builtin
from .._executor.hint import Hint
from .._executor.inspector import INSPECTION_ERRORS
from .._executor.operation import Operation
from .._executor.preview import Preview
from .._os_packages.offline import OfflineStore
from .locking import NvidiaLock, Versions, pin_spec
from .options import build_plan_section, parse_plan_section
from .preview import preview_nvidia
from .repositories import Repositories
from .spec_builder import SpecBuilder

# The settings that name a file, each with the setting for its checksum.
_FILE_SETTINGS = {"installer": "installer_checksum", "cudnn_src": "cudnn_checksum", "nccl_src": "nccl_checksum"}
_MOK_SETTINGS = ("mok_key", "mok_certificate")


class NvidiaOutput(TypedDict):
    reboot_required: bool
    reboot_reason: str | None
    busy: bool


class NvidiaStack(Operation[NvidiaOutput]):
    module = "nvidia_stack"
    _mok_key: Secret

    def build_inspection(self) -> HostCall | None:
        """Without a plan there are no facts yet, so the operation is always applied."""
        if not self.options["plan"]:
            return None
        return HostCall(inspect_nvidia, self._build_params()[0], expected={"is_up_to_date": True})

    def inspect(self, reply: Result) -> Result | None:
        if not reply["is_up_to_date"]:
            return None
        if self.context.fleet_lock.options.update:
            self._build_params()[2].retain_driver(reply["installed_driver"])
        return self._report_warnings(reply["result"])

    def apply(self) -> Result:
        facts, reply = (None, None) if self.options["plan"] else self._gather_facts()
        params, repositories, lock = self._build_params(facts)
        inspection = reply if reply and reply["is_up_to_date"] else self.context.call(inspect_nvidia, params)
        # Check mode fetches the keys too, so that it reports a wrong fingerprint.
        params["keys"] = {
            name: self._mok_key.reveal() if name == MOK else repositories.fetch_key(name)
            for name in inspection["required_keys"]
        }
        if self.context.fleet_lock.options.update:
            lock.retain_driver(inspection["installed_driver"])
        if self.context.check_mode or inspection["is_up_to_date"]:
            lock.resolve(lock.list_unresolved(inspection["missing_packages"]), None)  # raises for a rejected driver
            return self._report_warnings(inspection["result"])
        params["rejected_drivers"] = lock.list_rejected_drivers()
        return self._report_warnings(self._install(params, inspection, lock))

    def preview(self, state: object) -> Preview:
        request = parse_plan_section(self.options["plan"])
        self.context.require_local_files(*map(request.settings.get, (*_FILE_SETTINGS, *_MOK_SETTINGS)))
        return preview_nvidia(request, self.context.facts)

    def prefetch(self) -> Result:
        from .offline import NvidiaPrefetcher

        params, repositories, lock = self._build_params()
        versions, driver = dict(lock.find_imported()), params["spec"]["driver"]
        if driver and matches_version(repositories.facts["driver"]["installed"] or "", driver["version"]):
            versions.pop("driver", None)
        prefetcher = NvidiaPrefetcher(pin_spec(params["spec"], versions), repositories, lock.list_rejected_drivers())
        prefetcher.prefetch(OfflineStore(self.context, self.module))
        return {"reboot_required": False, "reboot_reason": None, "busy": False}

    def _gather_facts(self) -> tuple[HostFacts, NvidiaInspection | None]:
        """Return the host's facts. If they equal the hint's, the same round trip has inspected the host too."""
        context, scope = self.context, (self.module, self.context.target)
        hint, replies = Hint.load(context, *scope), [None, None]
        if hint.facts:
            with contextlib.suppress(*INSPECTION_ERRORS):  # the hint may be the cause
                params = self._build_params(cast("HostFacts", hint.facts | {"jobs": []}))[0]
                calls = [HostCall(gather_facts, None), HostCall(inspect_nvidia, params)]
                replies = to_builtin(context.call_batch(calls, None)[0])
        facts = replies[0] or to_builtin(context.call(gather_facts, None))
        if hint.with_facts(facts) == hint:
            return facts, replies[1]
        hint.with_facts(facts).save(context, *scope)
        return facts, None

    def _install(self, params: NvidiaParams, inspection: NvidiaInspection, lock: NvidiaLock) -> Result:
        """Install the run's versions. An offline repository does not change, so it needs no selection."""
        context, spec = self.context, params["spec"]
        components = lock.list_unresolved(inspection["missing_packages"])
        selections: list[Selection] = []

        @functools.cache
        def select() -> Versions:
            omitted = dict.fromkeys({"driver", "cuda", "cudnn", "nccl", "container"}.difference(components))
            partial_params: NvidiaParams = {**params, "spec": cast(NvidiaSpec, spec | omitted)}
            blobs, cached_blobs = inspection["required_blobs"], inspection["cached_blobs"]
            selections.append(to_builtin(context.call(select_versions, partial_params, blobs, cached_blobs)))
            return selections[0]["versions"]

        resolved = lock.resolve(components, None if params["offline_repository"] else select)
        versions = {  # an installed package that satisfies the request stays
            component: {name: item for name, item in items.items() if name in inspection["missing_packages"]}
            for component, items in resolved.items()
        }
        params = {**params, "spec": pin_spec(spec, versions)}
        if selections and inspection["required_blobs"]:  # the host has cached them, or installed a local installer
            inspection = context.call(inspect_nvidia, params)
        blobs = [*inspection["required_blobs"], *params["offline_repository"].values()]
        try:
            result = dict(context.call(install_nvidia, params, blobs, inspection["cached_blobs"]))
        except HostError as error:
            locked = ", ".join(f"{name} {item}" for items in versions.values() for name, item in items.items())
            if locked:
                error.result["msg"] = f"{error}\nThe fleet lock has these versions for this kind of host: {locked}."
            raise
        for selection in selections:
            earlier = selection["result"]
            result |= {key: [*earlier[key], *result[key]] for key in ("diff", "warnings")}
            if "backups" in earlier:
                result["backups"] = earlier["backups"] | dict(result.get("backups", {}))
        return result

    def _build_params(self, facts: HostFacts | None = None) -> tuple[NvidiaParams, Repositories, NvidiaLock]:
        """By default `facts` are those of the plan."""
        facts = facts or cast("HostFacts", self.context.facts)
        extensions = self.context.get_variable("stack_catalogue")
        request = parse_plan_section(self.options["plan"] or build_plan_section(self.options, facts, extensions))
        files = {}
        for name, checksum_name in _FILE_SETTINGS.items():
            if source := request.settings[name]:
                if "://" in source and not request.settings[checksum_name]:
                    self.context.warn(f"{source} has no checksum, so its first download is trusted.")
                files[name] = self.context.fetch(source, request.settings[checksum_name])
        catalog = self.context.settings.catalog
        repositories = Repositories(facts, catalog, self.context.store)
        spec = SpecBuilder(request, repositories, catalog, files).build()
        offline_repository = OfflineStore(self.context, self.module).get_repository()
        has_mok = spec["driver"] and request.settings["mok_key"] and not self.context.is_prefetching
        mok = self._read_mok(request.settings, facts) if has_mok else None
        params = NvidiaParams(spec=spec, keys={}, mok=mok, offline_repository=offline_repository, rejected_drivers=[])
        return params, repositories, NvidiaLock(self.context, spec, facts)

    def _read_mok(self, settings: Mapping[str, Any], facts: HostFacts) -> MokParams:
        from .mok import parse_mok

        key, certificate = (self.context.read_file(self.context.find_file(settings[name])) for name in _MOK_SETTINGS)
        paths = self.context.settings.catalog.get_table("nvidia_packages")["driver"]["mok"]
        params, self._mok_key = parse_mok(key, certificate, select_for_os(paths, facts["os"], facts["machine"]))
        return params

    def _report_warnings(self, result: Result) -> Result:
        self.context.warn(*result["warnings"])
        return {name: value for name, value in result.items() if name != "warnings"}
