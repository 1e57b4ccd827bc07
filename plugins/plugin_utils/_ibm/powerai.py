"""PowerAI 1.5 and 4.0: OS packages in /opt/DL, from the user's local-repository package."""

import shlex
from pathlib import PurePosixPath
from typing import Any

from ...module_utils._common.secrets import strip_credentials
from ...module_utils._common.versions import truncate_version
from ...module_utils._environment.prefix import get_spec_name
from ...module_utils._ibm.powerai import get_activation_script
from .._catalog.version_ranges import contains_version
from .._conda import planning as conda
from .._executor.graph import Layer
from .._planner.builder import PlanBuilder, Stage
from . import common
from .operations import add_powerai

KEYS: dict[str, Any] = {"powerai": {"src": None, "checksum": None}}

_SUFFIXES = {"debian": ".deb", "rhel": ".rpm"}


def plan_powerai(builder: PlanBuilder) -> None:
    if not (common.get_release_row(builder) or {}).get("host_cuda"):
        return
    release, table = builder.versions["wmlce"], builder.catalog.get_table("ibm")["powerai"]
    python = table["pythons"].get(truncate_version(builder.versions.get("python", ""), 2))
    if python is None:
        builder.add_conflict(
            "PowerAI has no packages for this Python", f"Set stack_python to {' or '.join(table['pythons'])}."
        )
        return
    _validate_source(builder, **builder.options["powerai"])
    if unsupported := {get_spec_name(str(spec)) for spec in (*builder.env["packages"], *builder.env["pip"])} - {
        "python"
    }:
        builder.add_conflict(
            f"PowerAI has no environment for {', '.join(sorted(unsupported))}", "Name them in stack_envs."
        )
    frameworks = common.list_requested_frameworks(builder) or ["tensorflow"]
    packages = [python["package"]]
    if "snapml" in frameworks:
        packages.append(table["snapml"]["package"])
        if not contains_version(table["snapml"]["in"], release):
            builder.add_conflict(f"PowerAI {release} has no Snap ML", "Use a later release, or drop stack_snapml.")
    common.add_frameworks(builder, frameworks)

    directories = [table["folders"][name] for name in frameworks]
    scripts = [get_activation_script(PurePosixPath(table["home"]), directory) for directory in directories]
    system_python = contains_version(table["system_python"]["in"], release)
    prefix = None if system_python else _use_anaconda(builder, python["conda"])
    # IBM's scripts install into Anaconda's base. In a managed environment, each run would undo their work.
    builder.envs.remove(builder.env)
    for check in builder.checks.values():
        if check["prefix"] == builder.env["prefix"]:
            check.update(prefix=prefix, source=[*scripts, *check.get("source", ())])
            if system_python and str(check.get("script")).endswith(".py"):
                check.setdefault("program", table["system_python"]["program"])
    commands = [*([[f"{prefix}/bin/activate", prefix]] if prefix else []), *([script] for script in scripts)]
    builder.sections["activate"] = " && ".join(shlex.join(["source", *args]) for args in commands)
    section = {"home": table["home"], "packages": packages, "frameworks": directories, "prefix": prefix}
    builder.sections["powerai"] = builder.options["powerai"] | section
    builder.add_role("powerai", Stage.INSTALL)
    common.require_licenses(builder, "ibm")


def _validate_source(builder: PlanBuilder, src: Any, checksum: Any) -> None:
    suffix = _SUFFIXES.get(builder.facts["os"]["family"], "")
    if not src or not strip_credentials(str(src)).endswith(suffix):
        builder.add_conflict(
            f"PowerAI comes from an mldl-repo-local{suffix} that only you can supply",
            f"Add the line `stack_powerai: {{src: path/to/mldl-repo-local{suffix}}}`.",
        )
    elif "://" in src and not checksum:
        builder.add_conflict(
            f"there is no checksum to verify {src} with", "Add `checksum: sha256:<hex>` to stack_powerai."
        )


def _use_anaconda(builder: PlanBuilder, anaconda: dict[str, str]) -> str:
    """Select `anaconda` unless the user set a distribution, and return its prefix."""
    options = builder.sections["conda"]
    if options["distribution"] == conda.KEYS["conda"]["distribution"]:
        options.update(anaconda, version=options["version"] or anaconda["version"])
        checksums = builder.catalog.get_table("conda_installers")[options["distribution"]]["sha256"]
        if not (
            options["src"] or options["checksum"] or options["version"] in checksums.get(builder.facts["machine"], ())
        ):
            builder.add_conflict(
                f"the catalog has no checksum of {options['distribution']} {options['version']} for this host",
                "Add the line `stack_conda: {checksum: <SHA-256>}`, or give your copy of the installer as its src.",
            )
    return str(options["prefix"])


LAYER = Layer(KEYS, plan_powerai, {"powerai": add_powerai})
