"""The collection's names, variables and options, read from its code."""

import functools
import importlib
import re
from unittest import mock

import yaml
from ansible.module_utils.basic import AnsibleModule
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.options import validate_options
from ansible_collections.gpufleet.stack.plugins.plugin_utils._layers import KEYS

from . import ROOT

COLLECTION = "gpufleet.stack."
PLAYBOOKS = {path.stem for path in ROOT.glob("playbooks/*.yml")}
PLUGINS = {path.stem for path in [*ROOT.glob("plugins/modules/*"), *ROOT.glob("plugins/connection/*.py")]}
ROLES = {
    path.parents[1].name: yaml.safe_load(path.read_text())["argument_specs"]["main"].get("options", {})
    for path in ROOT.glob("roles/*/meta/argument_specs.yml")
}
ROLE_OPTIONS = {name: spec for options in ROLES.values() for name, spec in options.items()}


@functools.cache
def list_variables():
    """Return the roles' options, the profiles' keys, and the `stack_` variables that the code names."""
    code = ("playbooks/**/*.yml", "roles/*/[dtv]*/**/*.yml", "plugins/action/*.py", "plugins/plugin_utils/**/*.py")
    text = "".join(path.read_text() for pattern in code for path in ROOT.glob(pattern))
    return {*ROLE_OPTIONS, *(f"stack_{key}" for key in KEYS), *re.findall(r"\bstack_\w+", text)}


def check_options(module, given):
    """Raise unless the module accepts the options `given`."""
    check_values(given=given, **get_rules(module.removeprefix(COLLECTION)))


def check_values(argument_spec, given, supports_check_mode=None, **constraints):
    """Validate `given`. A template is accepted as any value of its option."""
    templated = {name: {} for name, value in given.items() if "{{" in str(value) and name in argument_spec}
    validate_options({**argument_spec, **templated}, given, **constraints)


def get_rules(module):
    """Return the argument spec and constraints of `module`, from its operation if it has one."""
    plugins = "ansible_collections.gpufleet.stack.plugins"
    if (ROOT / f"plugins/action/{module}.py").exists():
        action = importlib.import_module(f"{plugins}.action.{module}").ActionModule.operation
        return {"argument_spec": action.argument_spec, **action.constraints}
    with mock.patch.object(AnsibleModule, "__init__", side_effect=InterruptedError) as start:
        try:
            importlib.import_module(f"{plugins}.modules.{module}").main()
        except InterruptedError:
            return start.call_args.kwargs
