"""The operation of conda_install."""

import functools
from typing import TYPE_CHECKING, cast

from ...module_utils._common.cache import format_blob_key
from ...module_utils._common.errors import join_names
from ...module_utils._common.protocol import Result
from ...module_utils._environment.base_config import BaseConfig, configure_base
from ...module_utils._environment.installation import BaseInspection, BaseParams, Installation, inspect_base
from ...module_utils._environment.installer import (
    InstallerParams,
    InstallParams,
    UpgradePlan,
    apply_installer,
    preview_installer,
)
from .._ansible.context import HostCall
from .._executor.operation import Operation
from .._executor.preview import PackageChange, Preview
from .backups import add_backups, report_backups, warn_about_backups
from .condarc import build_base_config
from .distribution import Installer
from .operation import CondaEnv

if TYPE_CHECKING:
    from ...module_utils._state.host_state import HostState

# The distributions that come as a conda package, and not as an installer.
_PACKAGES = {"conda-forge": "conda", "micromamba": "micromamba"}


class CondaInstall(Operation[None]):
    module = "conda_install"

    @functools.cached_property
    def _config(self) -> BaseConfig:
        return build_base_config(self.options, self.context.settings)

    @functools.cached_property
    def _environment(self) -> CondaEnv | None:
        distribution, version = self.options["distribution"], self.options["version"]
        if self.options["src"] or distribution not in _PACKAGES:
            return None
        spec = _PACKAGES[distribution] + (f"={version}" if version else "")
        return CondaEnv(self.context, {"prefix": self.options["prefix"], "packages": [spec], "in_place": True})

    def build_inspection(self) -> HostCall:
        environment = self._environment.build_params() if self._environment else None
        params = BaseParams(config=self._config, environment=environment)
        return HostCall(inspect_base, params, expected={"configured": True, "current": True})

    def inspect(self, reply: Result) -> Result | None:
        is_current = bool(self._environment and self._environment.inspect(reply["environment"]))
        if installation := reply["installation"]:
            is_current = Installer.from_options(self.options, installation["machine"]).is_installed(installation)
        is_current = is_current and reply["configured"]
        return {"changed": False, "prefix": reply["prefix"], "backups": {}} if is_current else None

    def apply(self) -> Result:
        context = self.context
        base: BaseInspection = context.call(inspect_base, self.build_inspection().params)
        if self._environment:
            result = self._environment.apply(cast(Result, base["environment"]))
        else:
            result = self._run_installer(base["prefix"], cast(Installation, base["installation"]))
        changed, backups = result["changed"] or base["had_stale_activate"], result.get("backups", {})
        diffs = [result["diff"]] if "diff" in result else []
        if base["had_stale_activate"]:
            diffs.append({"before": "bin/activate: micromamba\n", "after": "bin/activate: conda\n"})
        if changed or not base["configured"]:
            configured = context.call(configure_base, self._config)
            changed |= configured["changed"]
            diffs += configured["diff"]
            backups |= configured.get("backups", {})
            warn_about_backups(context, configured.get("backups", {}))
            if configured["changed"] and self._config["private_condarc"]:
                context.warn("The credentials in condarc go to ~/.conda/condarc.d, and apply only to the task's user.")
        result = {"changed": changed, "prefix": base["prefix"], "backups": backups}
        return result | {"diff": diffs} if context.diff_mode else result

    def preview(self, state: "HostState | None") -> Preview | None:
        if self._environment:
            return self._environment.preview(state)
        self.context.require_local_files(self.options["src"])
        if state and state["envs"].get(self.options["prefix"]):  # the state does not say which installer created it
            return None if self.options["version"] or self.options["src"] else Preview()
        installer = PackageChange(self.options["distribution"], None, self.options["version"] or "(installer)")
        return Preview(self.options["prefix"], [installer], {installer.name: None})

    def prefetch(self) -> Result:
        if self._environment:
            return self._environment.prefetch()
        installer = Installer.from_options(self.options, self.context.facts["machine"])
        source, checksum, _version = installer.resolve_source(self.context.settings, self.context.store)
        self.context.fetch(source, checksum)
        return {"prefix": self.options["prefix"]}

    def _run_installer(self, prefix: str, host: Installation) -> Result:
        context, installer = self.context, Installer.from_options(self.options, host["machine"])
        warn_about_backups(context, host["backups"])  # now, since the rest of the task may fail
        result = {"changed": False, "backups": host["backups"]}
        if installer.is_installed(host):
            return result
        source, checksum, version = installer.resolve_source(context.settings, context.store)
        blob = context.fetch(source, checksum)
        if host["working"] and host["marker"].get("sha256") == blob["sha256"]:  # only its name or checksum changed
            return result

        micromamba, cached_blobs = self._config["micromamba"], host["cached_blobs"]
        upgrade = UpgradePlan(dists=[], conflicts=[], added=[], retained=[], uninstall=[])
        if host["exists"] and not micromamba:
            upgrade = self._plan_upgrade({"prefix": prefix, "installer": blob}, cached_blobs)
            cached_blobs = [format_blob_key(blob)]
        before = host["marker"].get("version") or next(iter(host["versions"]), "")
        diff = {"before": before and f"{before}\n", "after": f"{installer.distribution} {version or blob['name']}\n"}
        result = add_backups(context, result | {"changed": True, "diff": diff}, host["backups"])
        if context.check_mode:
            return result
        marker = installer.marker | {"version": version, "sha256": blob["sha256"]}
        params = InstallParams(prefix=prefix, installer=blob, micromamba=micromamba, marker=marker, upgrade=upgrade)
        return report_backups(context, result, context.call(apply_installer, params, [blob], cached_blobs)["backups"])

    def _plan_upgrade(self, params: InstallerParams, cached_blobs: list[str]) -> UpgradePlan:
        from .base_upgrade import BaseUpgrade  # imports rattler

        context = self.context
        blobs = [] if context.check_mode else [params["installer"]]
        preview = context.call(preview_installer, params, blobs, cached_blobs)
        upgrade = BaseUpgrade(preview)
        if not context.check_mode:
            upgrade.validate(params["prefix"])
            if replaced := upgrade.list_replaced():
                context.warn(f"These packages of the base now have the installer's version: {join_names(replaced)}")
        elif added := [*upgrade.added, *preview["pip"]]:
            context.warn(f"Check mode runs no installer, so it cannot detect conflicts with: {join_names(added)}")
        return upgrade.build_plan()
