"""The pages' variables and inventories get a plan on synthetic facts. No host that they name is contacted."""

import pytest
import yaml
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planner.planner import build_plan
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planner.text import describe_plan
from lab import ROOT, interface, manual
from lab.facts import create_facts

H100 = create_facts(gpus=["H100"])
POWER9 = create_facts("rhel7", "ppc64le", ["V100"], "396.44", toolkits=["9.2.148"])
POWER9["devices"][0]["name"] = "Tesla V100-SXM2-16GB"
EXAMPLE_FLEET = {"training": H100, "inference": create_facts(gpus=["V100"]), "power": POWER9, "login": create_facts()}


def select_facts(block):
    if "open-ce" in block.text:
        return create_facts("rhel8", "ppc64le", ["V100"])
    return POWER9 if block.page == "docs/how-to/ibm.md" or "power9" in block.text else H100


def validate_and_plan(variables, facts):
    """Return the plan, after validating `variables` with the code that reads each."""
    variables = {name: value for name, value in variables.items() if not name.startswith("ansible_")}
    assert variables.keys() <= interface.list_variables()
    Settings.read(variables.get)
    options = {name.removeprefix("stack_"): value for name, value in variables.items()}
    plan = build_plan({"accept_licenses": True} | options, facts)
    for env in plan["envs"]:
        interface.check_options("conda_env", env)
    interface.check_options("stack_verify", {"checks": plan["checks"]})
    interface.check_options("nvidia_stack", options.get("nvidia", {}))
    return plan


@pytest.mark.parametrize("block", manual.list_blocks("variables"), ids=str)
def test_variables(block):
    assert validate_and_plan(block.data, select_facts(block))["roles"]


@pytest.mark.parametrize("block", manual.list_blocks("inventory"), ids=str)
def test_inventories(block):
    for group in block.data.values():
        assert validate_and_plan(group["vars"], select_facts(block))["roles"]


def test_example_fleet():
    fleet = yaml.safe_load((ROOT / "inventory/fleet.example.yml").read_text())["all"]
    for name, group in fleet["children"].items():
        plan = validate_and_plan(fleet["vars"] | group["vars"], EXAMPLE_FLEET[name])
        assert plan["envs"][0]["prefix"] == f"/opt/gpufleet/envs/{group['vars'].get('stack_profile', 'base')}"


def test_documented_plan():
    plan = validate_and_plan(manual.find_block("docs/how-to/configure.md", "power9.yml").data, POWER9)
    _hosts, *documented = manual.find_block("docs/how-to/configure.md", "gpufleet.stack.plan").output
    assert documented == [f"  {line}" for line in describe_plan(plan)][: len(documented)]


@pytest.mark.parametrize("block", manual.list_blocks("plan error"), ids=str)
def test_documented_error(block):
    with pytest.raises(StackError) as error:
        validate_and_plan({"stack_profile": "tensorflow", "stack_tensorflow": "1.12", "stack_cudnn": "8"}, POWER9)
    assert str(error.value) == block.text.strip()


@pytest.mark.parametrize("block", manual.list_blocks("CUDA release"), ids=str)
def test_catalog_cuda_release(block):
    [version] = block.data
    before, after = (
        validate_and_plan({"stack_catalogue": {"cuda": row}, "stack_cuda": version}, H100) for row in ({}, block.data)
    )
    assert "newer than" in str(before["untested"])
    assert "newer than" not in str(after["untested"])


@pytest.mark.parametrize("block", manual.list_blocks("profile"), ids=str)
def test_catalog_profile(block):
    plan = validate_and_plan({"stack_catalogue": {"profiles": {"new": block.data}}, "stack_profile": "new"}, H100)
    assert set(block.data["packages"]) < set(plan["envs"][0]["packages"])
