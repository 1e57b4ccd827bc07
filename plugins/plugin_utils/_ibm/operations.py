"""The operations of powerai_license and powerai_dependencies, and those of the role powerai."""

from ...module_utils._common.errors import ParameterError
from ...module_utils._common.protocol import Result
from ...module_utils._ibm.powerai import accept_license, install_dependencies
from .._ansible.context import TaskContext
from .._ansible.settings import accepts
from .._executor.graph import GraphBuilder
from .._executor.host_operation import HostOperation
from .._os_packages.operation import OsPackages


class PoweraiLicense(HostOperation):
    module = "powerai_license"
    host_function = accept_license

    def apply(self) -> Result:
        _require_consent(self.context)
        return super().apply()


class PoweraiDependencies(HostOperation):
    """IBM's scripts download on the host, so a bundle has nothing for them."""

    module = "powerai_dependencies"
    host_function = install_dependencies


def add_powerai(graph: GraphBuilder) -> None:
    if "powerai" not in graph.document:  # otherwise the planner has required it
        _require_consent(graph.context)
    variables = graph.read_role_variables("powerai", graph.document.get("powerai", {}))
    options = {"src": variables["src"], "checksum": variables["checksum"], "names": variables["packages"]}
    packages = graph.add("Install PowerAI's packages", OsPackages, options, become=True)
    graph.add(
        "Accept PowerAI's license", PoweraiLicense, {"home": variables["home"]}, depends_on=[packages], become=True
    )
    graph.add(
        "Install the dependencies of PowerAI's frameworks",
        PoweraiDependencies,
        {name: variables[name] for name in ("home", "frameworks", "prefix")},
        depends_on=[packages, *graph.get_nodes("conda")],
    )


def _require_consent(context: TaskContext) -> None:
    if not accepts(context.settings.licenses, "ibm"):
        next_step = "Read PowerAI's license, then add the line `stack_accept_licenses: [ibm]`."
        raise ParameterError("stack_accept_licenses", context.settings.licenses, "a list that contains ibm", next_step)
