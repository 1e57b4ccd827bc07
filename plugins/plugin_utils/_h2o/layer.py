"""The operations of the roles h2o and h2o_service."""

from typing import Any

from ansible.module_utils.common.validation import check_type_bool

from ...module_utils._common.errors import ParameterError
from .._conda.operation import CondaEnv
from .._executor.graph import GraphBuilder, Layer, Node, Outputs
from .._executor.operation import Operation
from .._verify.candidates import add_candidate_checks
from . import planning, service
from .cluster import NodeSettings
from .install import H2OInstall, InstallOutput
from .release import Release

_SOURCE_OPTIONS = ("version", "source", "src", "checksum")


def add_h2o(graph: GraphBuilder) -> None:
    section = graph.document.get("h2o", {})
    defaults = {**section, "dest": f"{graph.root}/h2o", "java": section.get("client_java")}
    options = graph.read_role_variables("h2o", defaults)
    add_candidate_checks(graph, "H2O", [options[name] for name in ("rscript", "python", "java")])
    graph.add("Install H2O and its clients", H2OInstall, options, depends_on=graph.get_nodes("envs", "r"))


def add_service(graph: GraphBuilder) -> None:
    """Add a separate jar and Java for the service, whose account may not read the remote user's home."""
    defaults = {name: graph.context.get_variable(f"h2o_{name}") for name in _SOURCE_OPTIONS}
    variables = graph.read_role_variables("h2o_service", {**defaults, **graph.document.get("h2o", {})})
    release = Release(variables["version"], graph.context.settings.catalog)
    install_options = {name: variables[name] for name in (*_SOURCE_OPTIONS, "dest", "java")}
    jar = graph.add("Install the H2O service's jar", H2OInstall, install_options, become=True)
    if not variables["java"]:
        openjdk = release.rules["openjdk"]
        environment = {
            "prefix": f"{variables['dest']}/java-{openjdk}",
            "packages": [f"openjdk={openjdk}"],
            "in_place": True,
        }
        graph.add("Install the H2O service's Java", CondaEnv, environment, become=True)
        variables["java"] = f"{environment['prefix']}/bin/java"
    variables["secure"] = _parse_secure(variables["secure"])
    _add_stages(graph, variables, jar)


def _add_stages(graph: GraphBuilder, variables: dict[str, Any], jar: Node[InstallOutput]) -> None:
    context, group = graph.context, variables["cluster"]
    members = [str(host) for host in context.task_vars["groups"].get(group, ())] if group else [context.host_name]

    def build_options(outputs: Outputs) -> dict[str, Any]:
        values = variables | {"jar": outputs[jar]["jar"]["path"], "jar_sha256": outputs[jar]["jar"]["sha256"]}
        return {"members": members, "settings": {name: values[name] for name in NodeSettings.__annotations__}}

    description = graph.add(
        service.DESCRIBE_TITLE, service.DescribeNode, build_options, depends_on=[jar], become=True, peers=members
    )

    def add_stage[Output](title: str, operation: type[Operation[Output]], earlier: Node[Any]) -> Node[Output]:
        def build_stage_options(outputs: Outputs) -> dict[str, Any] | None:
            if outputs[description]["member_file"] is None:
                return None
            return build_options(outputs) | {"input": outputs[earlier], "timeout": variables["timeout"]}

        return graph.add(title, operation, build_stage_options, depends_on=[earlier], become=True, peers=members)

    configuration = add_stage(service.CONFIGURE_TITLE, service.ConfigureNode, description)
    add_stage("Stop H2O", service.StopNode, configuration)
    add_stage("Start H2O", service.StartNode, configuration)
    add_stage("Wait for the H2O cluster", service.WaitForCluster, configuration)


def _parse_secure(value: Any) -> bool:
    try:
        return value == "auto" or bool(check_type_bool(value))
    except TypeError:
        raise ParameterError("h2o_service_secure", value, "true, false or auto", "Correct it, or omit it.") from None


LAYER: Layer = Layer(planning.KEYS, planning.plan_h2o, {"h2o": add_h2o, "h2o_service": add_service})
