"""The pages' tasks and plays, and the modules' EXAMPLES, pass the real argument specs."""

import ast

import pytest
import yaml
from ansible.playbook.play import Play
from ansible.playbook.task import Task
from lab import ROOT, interface, manual, run_command

ROLE_TASKS = ("ansible.builtin.import_role", "ansible.builtin.include_role")


def check_variables(given):
    foreign = ("ansible_", "gpufleet_container")
    assert {name for name in given if not name.startswith(foreign)} <= interface.list_variables()
    for name in given.keys() & interface.ROLE_OPTIONS.keys():
        interface.check_values({name: interface.ROLE_OPTIONS[name]}, {name: given[name]})


def check_role(name, given):
    options = interface.ROLES[name.removeprefix(interface.COLLECTION)]
    check_variables(given)
    interface.check_values(options, {name: given[name] for name in given.keys() & options.keys()})


def check_tasks(tasks):
    for task in tasks:
        check_variables(task.get("vars", {}))
        if "block" in task:
            check_tasks([inner for part in ("block", "rescue", "always") for inner in task.get(part, [])])
            continue
        [action] = task.keys() - Task.fattributes.keys()
        if action in ROLE_TASKS:
            check_role(task[action]["name"], task.get("vars", {}))
        elif not action.startswith("ansible.builtin."):
            options = task[action] or {}
            interface.check_options(action, options)
            for command in options.get("verify", []):  # within [ ], YAML cuts a command at each comma
                run_command("bash", "-n", "-c", command)


@pytest.mark.parametrize("block", manual.list_blocks("tasks"), ids=str)
def test_tasks(block):
    check_tasks(block.data)


@pytest.mark.parametrize("path", sorted(ROOT.glob("plugins/modules/[!_]*.py")), ids=lambda path: path.stem)
def test_module_examples(path):
    assignments = (node for node in ast.parse(path.read_text()).body if isinstance(node, ast.Assign))
    [examples] = (node.value.value for node in assignments if node.targets[0].id == "EXAMPLES")
    check_tasks(yaml.safe_load(examples))


@pytest.mark.parametrize("block", manual.list_blocks("plays"), ids=str)
def test_plays(block):
    for play in block.data:
        assert play.keys() <= Play.fattributes.keys()
        check_tasks(play.get("tasks", []))
        for role in play.get("roles", []):
            given = {"role": role} if isinstance(role, str) else role
            check_role(given.pop("role"), play.get("vars", {}) | given)
