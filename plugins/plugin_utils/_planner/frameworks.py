"""The layer for prebuilt TensorFlow and PyTorch from conda-forge, and for the checks of any build of them."""

from .._catalog.version_ranges import get_version_rules
from .._executor.graph import Layer
from .builder import PlanBuilder
from .stack.pins import NONE
from .stack.releases import Releases
from .stack.rules import FRAMEWORKS


def plan_frameworks(builder: PlanBuilder) -> None:
    for name in FRAMEWORKS:
        if name in builder.versions:
            builder.add_framework_check(name)
    if builder.build == "prebuilt":
        _add_packages(builder)


def _add_packages(builder: PlanBuilder) -> None:
    versions, env = builder.versions, builder.env
    env["packages"] += [_build_spec(builder, name) for name in FRAMEWORKS if name in versions]
    env["cuda"] = versions.get("cuda", NONE)  # the driver may be yet to load, or the host may have no GPU
    if "cuda" in versions:
        toolkit = get_version_rules(builder.catalog.get_table("nvidia_packages")["conda"], versions["cuda"])["cuda"]
        env["packages"].append(f"{toolkit}={versions['cuda']}")
        env["packages"] += [f"{name}={versions[name]}" for name in ("cudnn", "nccl") if name in versions]
        if pins := builder.gpu_limits.cudnn_pins:  # as pins, they also bind a user's `conda install`
            env["pins"] = [*env.get("pins", []), *pins]


def _build_spec(builder: PlanBuilder, name: str) -> str:
    """Return the conda spec of the framework `name`. It names the CUDA or CPU variant if the release has both."""
    version = builder.versions[name]
    releases = Releases(name, builder.catalog, []).list_matching(version)
    if not any("cuda" in release.row.get("prebuilt", {}) for release in releases):
        return f"{name} {version}.*"
    return f"{name} {version}.* {'cuda' if 'cuda' in builder.versions else 'cpu'}*"


LAYER = Layer(plan=plan_frameworks)
