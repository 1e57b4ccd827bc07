# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""conda_install on the controller."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ..module_utils._common.cache import ArtifactRef
from ..module_utils._common.protocol import Result
from ..modules import conda_env
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._ansible.options import validate_options
from ..plugin_utils._conda import look_ahead
from ..plugin_utils._conda.backups import add_backups, join_names, report_backups, warn_about_backups
from ..plugin_utils._conda.distribution import Installer, configuration
from ..plugin_utils._conda.task import gather_task, run_task
from ..plugin_utils._executor.operation import Operation

_NEW_BASE: dict[str, list[str]] = {"dists": [], "conflicts": [], "added": [], "kept": [], "uninstall": []}
_PACKAGES = {"conda-forge": "conda", "micromamba": "micromamba"}


class CondaInstall(Operation):
    module = "conda_install"

    def apply(self) -> Result:
        self._call = self.context.call_step
        self.context.call_step = self._call_with_settings  # type: ignore[assignment,method-assign]
        self._wanted = configuration(self.options, self.context.settings)
        self._ahead = look_ahead.questions(self.context)
        self._configured = self._envs_current = self._had_stale_activate = False
        packaged = _as_environment(self.options)
        result = run_task(self.context, packaged) if packaged else self._from_installer(self.options)
        changed, backups = result["changed"] or self._had_stale_activate, result.get("backups", {})
        diffs = [result["diff"]] if "diff" in result else []
        if self._had_stale_activate:
            diffs.append({"before": "bin/activate: micromamba\n", "after": "bin/activate: conda\n"})
        if changed or not self._configured:
            settings = self.context.call_step("configure", self._wanted)
            changed |= settings["changed"]
            diffs += settings["diff"]
            backups |= settings.get("backups", {})
            warn_about_backups(self.context, settings.get("backups", {}))
            if settings["changed"] and self._wanted["secret"]:
                self.context.warn(
                    "The credentials in condarc go to ~/.conda/condarc.d, and apply only to the task's user."
                )
        return {
            "changed": changed,
            "prefix": result["prefix"],
            "backups": backups,
            **({"diff": diffs} if self.context.diff_mode else {}),
            **({"settled_roles": [look_ahead.ENVS_ROLE]} if self._envs_current and not changed else {}),
        }

    def prefetch(self) -> Result:
        if packaged := _as_environment(self.options):
            return gather_task(self.context, packaged)
        source, checksum, _version = Installer.from_options(self.options, self.context.facts["machine"]).locate(
            self.context.settings, self.context.store
        )
        self.context.fetch(source, checksum)
        return {"prefix": self.options["prefix"]}

    def _call_with_settings(
        self, step: str, data: Mapping[str, Any], files: Iterable[ArtifactRef] = (), held: Collection[str] = ()
    ) -> Result:
        reply = self._call(step, {**data, "settings": self._wanted, "ahead": self._ahead}, files, held)
        self._envs_current = reply.get("envs_current", self._envs_current)
        self._configured = reply.get("configured", self._configured)
        self._had_stale_activate |= reply.get("had_stale_activate", False)
        return reply

    def _from_installer(self, options: Mapping[str, Any]) -> Result:
        host = self.context.call_step("survey", self._wanted)
        warn_about_backups(self.context, host["backups"])  # now, since the rest of the task may fail
        installer, marker = Installer.from_options(options, host["machine"]), host["marker"] or {}
        result = {"changed": False, "prefix": host["prefix"], "backups": host["backups"]}
        if installer.is_installed(host):
            return result
        source, checksum, version = installer.locate(self.context.settings, self.context.store)
        blob = self.context.fetch(source, checksum)
        if host["working"] and marker.get("sha256") == blob["sha256"]:  # the same file under another name or checksum
            return result

        data, cached = self._wanted | {"installer": blob, "upgrade": _NEW_BASE}, host["held"]
        if host["exists"] and not data["micromamba"]:
            data["upgrade"] = self._plan_upgrade(data, host)
            cached = [f"{blob['sha256']}/{blob['name']}"]
        before = marker.get("version") or next(iter(host["versions"]), "")
        diff = {"before": before and f"{before}\n", "after": f"{installer.distribution} {version or blob['name']}\n"}
        result = add_backups(self.context, result | {"changed": True, "diff": diff}, host["backups"])
        if self.context.check_mode:
            return result
        data["marker"] = installer.marker | {"version": version, "sha256": blob["sha256"]}
        return report_backups(self.context, result, self.context.call_step("install", data, [blob], cached)["backups"])

    def _plan_upgrade(self, data: Mapping[str, Any], host: Mapping[str, Any]) -> dict[str, Any] | None:
        from ..plugin_utils._conda.base_upgrade import BaseUpgrade  # imports rattler

        preview = self.context.call_step(
            "preview", data, [] if self.context.check_mode else [data["installer"]], host["held"]
        )
        upgrade = BaseUpgrade(preview)
        if self.context.check_mode:
            if added := [*upgrade.added, *preview["pip"]]:
                self.context.warn(
                    f"Check mode runs no installer, so it cannot tell whether these fit it: {join_names(added)}"
                )
            return None
        upgrade.validate(host["prefix"])
        if replaced := upgrade.list_replaced():
            self.context.warn(f"These packages of the base now have the installer's version: {join_names(replaced)}")
        return upgrade.get_params()


def _as_environment(options: Mapping[str, Any]) -> dict[str, Any] | None:
    """The conda_env task that installs a distribution which comes as a package."""
    if options["src"] or options["distribution"] not in _PACKAGES:
        return None
    spec = _PACKAGES[options["distribution"]] + (f"={options['version']}" if options["version"] else "")
    return validate_options(conda_env.ARGUMENT_SPEC, {"prefix": options["prefix"], "packages": [spec]})


class ActionModule(OperationAction):
    operation = CondaInstall
