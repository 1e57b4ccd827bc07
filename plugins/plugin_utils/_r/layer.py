"""The operations of the role r."""

from typing import Any

from .._conda.operation import CondaEnv
from .._executor.graph import GraphBuilder, Layer, Node
from .._os_packages.operation import OsPackages
from .._verify.candidates import add_candidate_checks
from . import planning
from .operation import RPackages

# R with the compilers that build its packages. The RHEL family has it in EPEL.
_OS_PACKAGES = {"debian": ["r-base-dev"], "rhel": ["R-core-devel"]}


def add_r(graph: GraphBuilder) -> None:
    section = {name: value for name, value in graph.document.get("r", {}).items() if name != "version"}
    variables = graph.read_role_variables("r", {"prefix": f"{graph.root}/envs/r", **section})
    source, prefix = variables["source"], variables["prefix"]
    rscript = variables["rscript"] or (f"{prefix}/bin/Rscript" if source == "conda" else "Rscript")
    add_candidate_checks(graph, "R", [rscript])
    dependencies: list[Node[Any]] = graph.get_nodes("envs")
    if source == "os" or variables["os_packages"]:
        options = {"names": variables["os_packages"], "by_os": _OS_PACKAGES if source == "os" else {}}
        dependencies.append(graph.add("Install the OS packages for R", OsPackages, options, become=True))
    if source == "conda":
        options = {"prefix": prefix, "packages": [f"r-base={variables['version']}"]}
        dependencies.append(graph.add("Install R from conda", CondaEnv, options))
    options = {"rscript": rscript, "packages": variables["packages"]}
    graph.add("Install and load R packages", RPackages, options, depends_on=dependencies, become=source == "os")


LAYER: Layer = Layer(planning.KEYS, planning.plan_r, {"r": add_r})
