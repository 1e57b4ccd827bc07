"""Which environments of a plan switch before a later layer, and after which checks."""

import pytest
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.context import TaskContext
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.operation import StagedEnv
from ansible_collections.gpufleet.stack.plugins.plugin_utils._executor.executor import Executor
from ansible_collections.gpufleet.stack.plugins.plugin_utils._executor.graph import Outputs
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planner.planner import build_plan
from ansible_collections.gpufleet.stack.plugins.plugin_utils._verify.candidates import VerifyCandidates
from lab.facts import create_facts
from lab.local_context import LocalAction

H2O = {"h2o": {"version": "3.46.0.7", "service": False}}
EARLY_CHECKS = ["science", "imports"]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (H2O, {"H2O": ("base", EARLY_CHECKS)}),
        (H2O | {"r": {"packages": ["glue"]}}, {"R": ("base", EARLY_CHECKS)}),
        ({"r": {"source": "os"}}, {}),
        ({"root": "/s", "r": {"rscript": "/s/envs/tools/bin/Rscript"}}, {"R": ("tools", ["imports:tools"])}),
    ],
)
def test_only_environment_of_later_layer_switches_early(tmp_path, variables, expected):
    common = {"packages": ["numpy", "six"], "envs": [{"name": "tools", "packages": ["six"]}]}
    plan = build_plan(common | variables | {"checks": [{"name": "mine", "script": "mine.py"}]}, create_facts())
    nodes = Executor(
        TaskContext(LocalAction({}), {"stack_store": str(tmp_path), "inventory_hostname": "a"}), plan
    ).nodes
    assert [node.operation for node in nodes if node.tag == "envs"] == [StagedEnv] * 2
    assert {
        node.title.split()[-1]: (
            *(env.title.split()[-1] for env in node.depends_on),
            [check["name"] for check in node.resolve_options(Outputs())["checks"]],
        )
        for node in nodes
        if node.operation is VerifyCandidates
    } == expected
