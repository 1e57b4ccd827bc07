"""An unquoted version is rejected where YAML's number could be two releases, and accepted elsewhere."""

import importlib
import re
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planner.planner import build_plan
from lab import ROOT, interface
from lab.facts import create_facts

VERSION_NAME = re.compile(
    r"(^|_)(version|ref|release|revision|commit|branch|tag|cuda|cudnn|nccl|python|driver|capabilities)$"
)
# There is no CUDA 12.10, compute capability 8.10 or R 4.10, and no float has the four numbers of an H2O version.
UNAMBIGUOUS = {"cuda", "capabilities", "r_version", "h2o_install.version"}
AMBIGUOUS_NUMBERS = {"cudnn": 9.10, "nccl": 2.20, "container_version": 1.20, "bazel_bootstrap": 0.20, "python": 3.10}


def read_options(module, arguments):
    """Validate `arguments` as the module's action plugin does. Required options get a placeholder."""
    action_class = importlib.import_module(f"ansible_collections.gpufleet.stack.plugins.action.{module}").ActionModule
    spec = action_class.operation.argument_spec
    required = {name: option.get("choices", ["x"])[0] for name, option in spec.items() if option.get("required")}
    return action_class.operation(SimpleNamespace(get_variable=lambda _name: None), required | arguments).options


def list_version_options(spec, parents=()):
    for name, option in spec.items():
        if VERSION_NAME.search(name) and option.get("type") != "bool" and name not in UNAMBIGUOUS:
            yield (*parents, name)
        yield from list_version_options(option.get("options", {}), (*parents, name))


@pytest.mark.parametrize("module", sorted(path.stem for path in ROOT.glob("plugins/modules/[!_]*.py")))
def test_every_version_option_is_checked(module):
    for path in list_version_options(interface.get_rules(module)["argument_spec"]):
        if f"{module}.{path[-1]}" in UNAMBIGUOUS:
            continue
        arguments = AMBIGUOUS_NUMBERS.get(path[-1]) or AMBIGUOUS_NUMBERS.get(module, 9.10)
        for name in reversed(path):
            arguments = {name: arguments}
        with pytest.raises(StackError, match="in quotes"):
            read_options(module, arguments)


@pytest.mark.parametrize("role", sorted(interface.ROLES))
def test_roles_pass_versions_unconverted(role):
    """Jinja preserves a float only if the expression is the whole value and has no filter."""
    tasks = "".join(path.read_text() for path in ROOT.glob(f"roles/{role}/tasks/**/*.yml"))
    for (name,) in list_version_options(interface.ROLES[role]):
        for line in re.findall(rf".*\{{\{{.*\b{name}\b.*", tasks):
            assert re.search(rf""": "\{{\{{ {name}( or omit)? }}}}"$|': {name}}}""", line)


@pytest.mark.parametrize(
    ("module", "arguments"),
    [
        ("wheel_build", {"ref": 1.10}),
        ("wheel_build", {"ref": 0.110}),
        ("wheel_build", {"ref": 0o123456}),
        ("wheel_build", {"env": {"PYTORCH_BUILD_VERSION": 2.10}}),
        ("conda_env", {"prefix": "/e", "variables": {"PYTHON_VERSION": 3.10}}),
        ("conda_install", {"version": 2019.10}),
        ("nvidia_stack", {"driver": 550.120}),
        ("nvidia_stack", {"driver": 440.100}),
    ],
)
def test_ambiguous_option_is_rejected(module, arguments):
    with pytest.raises(StackError, match="in quotes"):
        read_options(module, arguments)


@pytest.mark.parametrize(
    ("module", "name", "value", "expected"),
    [
        ("conda_env", "cuda", 12.1, "12.1"),
        ("conda_env", "env", {"TF_CUDA_VERSION": 9.2, "RATIO": 0.1}, {"TF_CUDA_VERSION": 9.2, "RATIO": 0.1}),
        ("conda_install", "version", 5.2, "5.2"),
        ("cudnn_symlink", "version", 7.4, "7.4"),
        ("cudnn_symlink", "version", 9.14, "9.14"),
        ("cudnn_symlink", "version", 9, "9"),
        ("nvidia_stack", "driver", 580.65, "580.65"),
        ("nvidia_stack", "nccl", 2.28, "2.28"),
        ("wheel_build", "ref", 2.0, "2.0"),
        ("wheel_build", "capabilities", [8.6, 9.0], ["8.6", "9.0"]),
    ],
)
def test_unambiguous_option_is_accepted(module, name, value, expected):
    assert read_options(module, {name: value})[name] == expected


@pytest.mark.parametrize(
    "variables",
    [
        {"driver": 550.120},
        {"conda": {"version": 23.10}},
        {"nvidia": {"container_version": 1.20}},
        {"pytorch_source": {"ref": 1.10}},
        {"envs": [{"name": "a", "variables": {"PYTHON_VERSION": 3.10}}]},
        {"profile": "a", "catalogue": {"profiles": {"a": {"conda": {"version": 4.10}}}}},
        {"pytorch": 2.20, "catalogue": {"pytorch": {"2.20": {}}}},
    ],
)
def test_plan_rejects_ambiguous_variable(variables):
    with pytest.raises(StackError, match="in quotes"):
        build_plan(variables, create_facts(gpus=["H100"]))


def test_plan_accepts_unambiguous_variables():
    plan = build_plan({"python": 3.12, "cuda": 12.1, "r": {"version": 4.1}}, create_facts(gpus=["H100"]))
    assert {"python=3.12", "r-base=4.1"} <= set(plan["envs"][0]["packages"])
    assert plan["versions"]["cuda"] == "12.1"
