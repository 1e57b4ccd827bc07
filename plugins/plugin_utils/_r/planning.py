"""Plan R, from conda, the OS or an existing install, with packages from CRAN."""

from typing import Any

from ...module_utils._common.errors import ParameterError
from ...module_utils._common.versions import parse_version
from ...module_utils._environment.prefix import get_spec_name
from .._planner.builder import PlanBuilder, Stage
from .cran import parse_pins

_OPTIONS: dict[str, Any] = {
    "source": {"choices": ["conda", "os", "existing"]},
    "version": {},
    "rscript": {},
    "packages": {"type": "list", "elements": "str", "default": []},
    "os_packages": {"type": "list", "elements": "str", "default": []},
}
KEYS: dict[str, Any] = {"r": dict.fromkeys(_OPTIONS)}


def plan_r(builder: PlanBuilder) -> None:
    if not any(builder.options["r"].values()):
        return
    r = read_r_options(builder)
    pins = parse_pins(r["packages"])
    if r["source"] == "conda":
        _reject_conda_duplicates(builder, pins)
        builder.env["packages"].append(f"r-base={r['version'] or '*'}")
    elif r["version"]:
        builder.add_conflict(
            f"stack_r.version={r['version']} requires `source: conda`", "Remove the version, or change the source."
        )
    # Conda's R comes with the profile's environment, so for the role it is an existing one.
    builder.sections["r"] = dict(r, source="os" if r["source"] == "os" else "existing", rscript=get_rscript(builder))
    if r["source"] == "os" or r["os_packages"] or r["packages"] or "h2o" not in builder.sections:
        builder.add_role("r", Stage.INSTALL)  # else it would only verify R, as loading H2O's client does


def _reject_conda_duplicates(builder: PlanBuilder, pins: dict[str, str | None]) -> None:
    """Reject a CRAN pin of a package that conda installs too, unless conda's spec has the pinned version."""
    conda_specs = {get_spec_name(str(spec)): str(spec) for spec in builder.env["packages"]}
    for name, pin in pins.items():
        spec = conda_specs.get(f"r-{name.lower()}")
        pinned = parse_version(pin) if pin else ()
        if spec and parse_version(spec.partition(name.lower())[2])[: len(pinned)] != pinned:
            builder.add_conflict(f"the conda package {spec} and {name}={pin} from CRAN conflict", "Remove one of them.")


def read_r_options(builder: PlanBuilder) -> dict[str, Any]:
    """Return `stack_r` with the default `source` filled in. An earlier layer that needs R may modify it."""
    r = builder.read_options("r", _OPTIONS)
    r["source"] = r["source"] or ("existing" if r["rscript"] else "conda")
    if (r["source"] == "existing") != bool(r["rscript"]):
        raise ParameterError(
            "stack_r.source",
            r["source"],
            "`existing` exactly if `rscript` is set",
            "Set the path of Rscript, and omit the source.",
        )
    return r


def get_rscript(builder: PlanBuilder) -> str:
    r = builder.options["r"]
    managed = {"conda": f"{builder.env['prefix']}/bin/Rscript", "os": "/usr/bin/Rscript"}
    return managed.get(r["source"]) or builder.resolve_host_path(r["rscript"], "stack_r.rscript")
