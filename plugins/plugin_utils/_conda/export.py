"""The operation of conda_export: write an environment's packages as an explicit lock, which conda reads too."""

import os

from ...module_utils._common.changes import Changes, read_exact_text
from ...module_utils._common.errors import ConflictError
from ...module_utils._common.managed_files import describe_backups, move_to_backup
from ...module_utils._common.protocol import Result
from ...module_utils._environment.capture import ExportedPackages, ExportedPipPackage, export_packages
from .._ansible.options import to_builtin
from .._executor.operation import Operation


class CondaExport(Operation[None]):
    module = "conda_export"

    def apply(self) -> Result:
        context, changes = self.context, Changes(self.context.check_mode)
        text, omitted = render_explicit_lock(to_builtin(context.call(export_packages, self.options["prefix"])))
        for name in omitted:
            context.warn(f"The lock omits {name}, which was installed from a file or directory on the host.")
        dest = context.base_directory / os.path.expanduser(self.options["dest"])
        if dest.is_file() and (old_text := read_exact_text(dest)) and "@EXPLICIT" not in old_text.split():
            move_to_backup(dest, changes)
        context.warn(*describe_backups(changes))
        changes.write(dest, text)
        context.store.record_lock_path(dest)
        return changes.result(dest=str(dest), left_out=omitted)


def render_explicit_lock(packages: ExportedPackages) -> tuple[str, list[str]]:
    """Return the lock's text, and the names of the pip packages that it omits."""
    from .records import sort_for_linking  # imports rattler

    records = packages["records"]
    if names := [record["name"] for record in records if "://" not in record["url"]]:
        raise ConflictError(
            "Cannot export the environment",
            f"the records of these packages have no URL: {', '.join(names)}",
            "Install them again from a channel, or clone the environment instead.",
        )
    platform = next((record["subdir"] for record in records if record.get("subdir", "noarch") != "noarch"), "noarch")
    urls = [
        f"{record['url']}#{record.get('md5') or record.get('sha256', '')}".rstrip("#")
        for record in sort_for_linking(records)
    ]
    requirements = {name: _format_requirement(name, package) for name, package in sorted(packages["pip"].items())}
    lines = [
        f"# platform: {platform}",
        "@EXPLICIT",
        *urls,
        *(f"# pip {line}" for line in requirements.values() if line),
    ]
    return "\n".join(lines) + "\n", [name for name, line in requirements.items() if not line]


def _format_requirement(name: str, package: ExportedPipPackage) -> str | None:
    if not (direct_url := package["direct_url"]):
        return f"{name}=={package['version']}"
    if direct_url["url"].startswith("file:"):
        return None
    vcs, subdirectory = direct_url.get("vcs_info"), direct_url.get("subdirectory")
    url = f"{vcs['vcs']}+{direct_url['url']}@{vcs['commit_id']}" if vcs else direct_url["url"]
    return f"{name} @ {url}" + (f"#subdirectory={subdirectory}" if subdirectory else "")
