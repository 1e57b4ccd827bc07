"""Run a conda installer, in a new prefix or over a base that users have added packages and files to."""

import re
import shutil
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TypedDict, cast

from .._common.cache import ArtifactRef
from .._common.errors import ConflictError
from .._common.files import file_digest, write_document
from .._common.process import run
from .._common.protocol import ModuleCall, Result
from . import install_manifest
from .base_config import ACTIVATE, has_stale_activate
from .inspection import list_packages
from .installation import FORMAT, MARKER, InstallerMarker, get_executable_name, is_created_base, is_working, read_marker
from .manifest import GENERATED_METADATA, SETTINGS, get_bytecode_source, list_conflicts, list_package_files
from .prefix import HISTORY_COMMAND, Prefix, expand_prefix, parse_requested_names
from .records import format_revision
from .schema import CondaRecord, InstalledPackages, InstalledRecord
from .snapshot import list_files
from .transaction import Transaction
from .unlinking import unlink_packages

# An installer may contain these too, and a user's version takes precedence.
_USER_SETTINGS = (".condarc", ".mambarc", *SETTINGS)


class InstallerParams(TypedDict):
    prefix: str
    installer: ArtifactRef


class InstallerPreview(InstalledPackages):
    """The base and its package origins. In check mode, `incoming` and `conflicts` are empty."""

    dists: list[str]
    bundled: list[str]  # the names of the packages that came with the installation
    requested: list[str]  # the names of those that were requested later
    pins: list[str]
    incoming: list[InstalledRecord]  # the installer's packages
    conflicts: list[str]  # existing files that the installer would overwrite


class UpgradePlan(TypedDict):
    dists: list[str]  # as previewed
    conflicts: list[str]
    added: list[str]  # the names of the users' packages
    retained: list[str]  # dists that stay installed
    uninstall: list[str]  # pip metadata paths


class InstallParams(InstallerParams):
    micromamba: bool
    marker: InstallerMarker
    upgrade: UpgradePlan


def preview_installer(call: ModuleCall[InstallerParams]) -> InstallerPreview:
    """Inspect the base and, except in check mode, run the installer in a temporary prefix to list its packages."""
    prefix = expand_prefix(call.params["prefix"])
    bundled, requested = _read_origins(prefix)
    preview: InstallerPreview = {
        **list_packages(prefix),
        "dists": prefix.list_dists(),
        "bundled": bundled,
        "requested": requested,
        "pins": prefix.read_pins(),
        "incoming": [],
        "conflicts": [],
    }
    if call.check_mode:
        return preview
    with Transaction(prefix).acquire_lock() as transaction:
        staged, source = Prefix(transaction.temp_directory / "base"), call.cache.path(call.params["installer"])
        transaction.temp_directory.mkdir()
        _run_installer(transaction, source, staged, {"HOME": str(transaction.temp_directory)})
        replaced = [dist for dist in prefix.list_dists() if dist.rsplit("-", 2)[0] in staged.list_versions()]
        conflicts = set(list_conflicts(prefix, _list_files(staged))) - list_package_files(prefix, replaced, [])
        return {**preview, "incoming": list_packages(staged)["records"], "conflicts": sorted(conflicts)}


def apply_installer(call: ModuleCall[InstallParams]) -> Result:
    """Replace the base's packages with the installer's, except those that the controller decided to retain."""
    prefix, source = expand_prefix(call.params["prefix"]), call.cache.path(call.params["installer"])
    name = get_executable_name(call.params["micromamba"])
    executable = prefix.path / name
    with Transaction(prefix).acquire_lock() as transaction:
        marker = read_marker(prefix)
        if marker.get("sha256") == call.params["marker"]["sha256"] and is_working(prefix, call.params["micromamba"]):
            return {"backups": transaction.backups}  # a host that shares the prefix has installed it
        marker["is_created"] = is_created_base(prefix) or not (prefix.list_dists() or executable.exists())
        prefix.meta.mkdir(exist_ok=True)  # marks the directory as managed, should a failed installer leave files in it
        with transaction.atomic("lib/site-packages"):
            digests = marker.get("files", {})
            unmodified = [path for path in digests if _hash_file(prefix.path / path) == digests[path]]
            if call.params["micromamba"]:
                transaction.discard({name}.intersection(unmodified))
                transaction.remove_conflicts([name])
                executable.parent.mkdir(exist_ok=True)
                shutil.copyfile(source, executable)
                executable.chmod(0o755)
                marker["files"] = {**digests, name: file_digest(executable)}
            else:
                marker.update(_replace_packages(transaction, source, call.params["upgrade"], unmodified))
            run([executable, "--version"]).check(f"{executable} does not run", "Use an installer for this system.")
            write_document(prefix.meta / MARKER, FORMAT, {**marker, **call.params["marker"]})
    return {"backups": transaction.backups}


def _replace_packages(
    transaction: Transaction, source: Path, upgrade: UpgradePlan, unmodified: Collection[str]
) -> InstallerMarker:
    """Return the marker's entries for the installer's content. `unmodified` lists the previous installer's files."""
    prefix = transaction.prefix
    if prefix.list_dists() != upgrade["dists"]:
        raise ConflictError(f"Cannot change {prefix.path}", "another process changed its packages", "Run again.")
    transaction.discard([name for name in upgrade["conflicts"] if name in unmodified])
    if has_stale_activate(prefix, micromamba=False):
        transaction.discard([ACTIVATE])
    settings = {
        name: transaction.temp_directory / Path(name).name for name in _USER_SETTINGS if name in upgrade["conflicts"]
    }
    settings = {name: settings[name] for name in transaction.add_to_journal(settings) if name not in unmodified}
    for name, stash in settings.items():
        (prefix.path / name).rename(stash)
    unlink_packages(transaction, [dist for dist in prefix.list_dists() if dist not in upgrade["retained"]], {})
    pip_files = list_package_files(prefix, [], upgrade["uninstall"])
    transaction.delete([*pip_files, *upgrade["conflicts"], f"conda-meta/{install_manifest.NAME}"])

    existing = set(_list_files(prefix))
    _run_installer(transaction, source, prefix, {})
    if removed := sorted(set(upgrade["retained"]) - set(prefix.list_dists())):
        reason = f"the installer removes {', '.join(removed)}"
        raise ConflictError(f"Cannot change {prefix.path}", reason, "Move them to an environment, or use a new prefix.")
    for name, stash in settings.items():
        stash.replace(prefix.path / name)
    _record_retained_packages(transaction, upgrade["retained"], upgrade["added"])
    created = (
        set(_list_files(prefix)) - existing - list_package_files(prefix, prefix.list_dists(), []) - settings.keys()
    )
    return {
        "packages": sorted(dist.rsplit("-", 2)[0] for dist in prefix.list_dists() if dist not in upgrade["retained"]),
        "files": {name: digest for name in sorted(created) if (digest := _hash_file(prefix.path / name))},
    }


def _run_installer(transaction: Transaction, source: Path, prefix: Prefix, env: Mapping[str, str]) -> None:
    script = transaction.temp_directory / "installer.sh"  # constructor's installers require this suffix
    script.symlink_to(source)
    variables = {**env, "TMPDIR": str(transaction.temp_directory), "PYTHONPATH": None}
    run(["bash", script, "-b", "-f", "-p", prefix.path], variables, pass_fds=[transaction.lock_descriptor]).check(
        f"The installer failed in {transaction.prefix.path}",
        "Check that it is for this architecture and glibc. One from before 2020 needs bzip2 on the host.",
    )


def _record_retained_packages(transaction: Transaction, dists: Iterable[str], requested: list[str]) -> None:
    """Add them to conda-meta/history, which the installer has replaced."""
    prefix = transaction.prefix
    records = [cast(CondaRecord, prefix.read_record(dist)) for dist in dists]
    if records or requested:
        revision = format_revision([], records, requested, [])
        revision = revision.replace(HISTORY_COMMAND, "# cmd: gpufleet.stack.conda_install")
        transaction.rewrite("conda-meta/history", prefix.read_meta_file("history") + revision)


def _read_origins(prefix: Prefix) -> tuple[list[str], list[str]]:
    """Return the names of the packages that came with the installation, and of those that were requested later."""
    revisions = prefix.read_meta_file("history").split("==> ")
    later = [revision for revision in revisions if not re.search(r"(?m)^# cmd: .*constructor", revision)]
    added_names = (re.findall(r"(?m)^\+(?:.*::)?(\S+)-[^-\s]+-[^-\s]+$", revision) for revision in revisions)
    marker = read_marker(prefix)
    bundled = marker.get("packages") or next((names for names in added_names if "conda" in names), [])
    if marker and not bundled:  # release 0.1.0 wrote the marker just after the installer's records
        installed_ns = (prefix.meta / MARKER).stat().st_mtime_ns
        dists = (
            dist for dist in prefix.list_dists() if (prefix.meta / f"{dist}.json").stat().st_mtime_ns <= installed_ns
        )
        bundled = [dist.rsplit("-", 2)[0] for dist in dists]
    return bundled, parse_requested_names("==> ".join(later))


def _list_files(prefix: Prefix) -> list[str]:
    names = list_files(prefix.path)
    return [name for name in names if not (GENERATED_METADATA.fullmatch(name) or get_bytecode_source(name))]


def _hash_file(path: Path) -> str:
    return file_digest(path) if path.is_file() else ""
