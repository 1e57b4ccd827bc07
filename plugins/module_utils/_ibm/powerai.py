"""Run the scripts that PowerAI's packages leave to the user: one for the license, and one for each framework."""

import os
from pathlib import Path, PurePath
from typing import Any, Optional, TypedDict

from .._common.changes import Changes
from .._common.errors import ConflictError, ParameterError, suggest_choice
from .._common.files import expand_path, file_digest, lock_file, read_document, write_document
from .._common.process import run
from .._common.protocol import ModuleCall, Result
from .._environment.activation import run_activated
from .._environment.prefix import Prefix

FORMAT = 1

# Without it, IBM's link scripts and license script prompt.
LICENSE_ENV = {"IBM_POWERAI_LICENSE_ACCEPT": "yes"}
_INSTALL_FIRST = "Install PowerAI's packages first."


class LicenseOptions(TypedDict):
    home: str


class DependencyOptions(LicenseOptions):
    frameworks: list[str]
    prefix: Optional[str]


def get_activation_script(home: PurePath, framework: str) -> str:
    return str(home / framework / "bin" / f"{framework}-activate")


def accept_license(call: ModuleCall[LicenseOptions]) -> Result:
    home, changes = expand_path(call.params["home"]), Changes(call.check_mode)
    accept_script, check_script = (home / f"license/bin/{verb}-powerai-license.sh" for verb in ("accept", "check"))
    if home.is_dir() and (not accept_script.exists() or run([check_script], timeout=60).returncode == 0):
        return changes.result()
    changes.record("PowerAI's license", "not accepted", "accepted")
    if not call.check_mode:
        summary = "Cannot accept PowerAI's license"
        if not home.is_dir():
            raise ConflictError(summary, f"there is no {home}", _INSTALL_FIRST)
        run([accept_script], LICENSE_ENV, timeout=300).check(summary, "Run with become.")
        run([check_script], timeout=60).check(summary, f"Run {accept_script} by hand, to see why it has no effect.")
    return changes.result()


def install_dependencies(call: ModuleCall[DependencyOptions]) -> Result:
    options, changes = call.params, Changes(call.check_mode)
    home = expand_path(options["home"])
    prefix = Prefix(expand_path(options["prefix"])).resolve_generation() if options["prefix"] else None
    installed = [path.name for path in home.glob("*") if os.path.exists(get_activation_script(home, path.name))]
    for name in options["frameworks"]:
        script = home / name / "bin/install_dependencies"
        if name in installed and (not script.exists() or (prefix and _is_up_to_date(script, prefix))):
            continue
        changes.record(f"dependencies of {name}", None, "installed")
        if call.check_mode:
            continue
        if name not in installed:
            next_step = suggest_choice(name, installed) if installed else _INSTALL_FIRST
            raise ParameterError("frameworks", name, f"a framework that is installed in {home}", next_step)
        if prefix is None or not prefix.meta.is_dir():
            raise ParameterError("prefix", options["prefix"], f"a conda environment for {script}", "Use Anaconda's.")
        with lock_file(prefix.meta / "gpufleet-powerai-lock"):  # hosts may share a home directory
            _run_script(script, prefix, changes)
    return changes.result(activate=[get_activation_script(home, name) for name in options["frameworks"]])


def _run_script(script: Path, prefix: Prefix, changes: Changes) -> None:
    before = prefix.list_versions()
    # With -y, a conda that crashes would also agree to upload a report about this host.
    run_activated(prefix, [script, "-y"], {"CONDA_REPORT_ERRORS": "false"}).check(
        f"{script} failed",
        f"It runs conda on the host: check that conda reaches its channels there, and who owns {prefix.path}.",
    )
    after = prefix.list_versions()
    for name in sorted({*before, *after}):
        changes.record(name, before.get(name), after.get(name))
    added = {*_read_manifest(script, prefix).get("added", ()), *(after.keys() - before.keys())} & after.keys()
    write_document(_get_manifest_path(script, prefix), FORMAT, {"script": file_digest(script), "added": sorted(added)})


def _is_up_to_date(script: Path, prefix: Prefix) -> bool:
    manifest = _read_manifest(script, prefix)
    return manifest.get("script") == file_digest(script) and set(manifest["added"]) <= prefix.list_versions().keys()


def _read_manifest(script: Path, prefix: Prefix) -> dict[str, Any]:
    return read_document(_get_manifest_path(script, prefix), FORMAT) or {}


def _get_manifest_path(script: Path, prefix: Prefix) -> Path:
    return prefix.meta / f"gpufleet-powerai-{script.parents[1].name}"
