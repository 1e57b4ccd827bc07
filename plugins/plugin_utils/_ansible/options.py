"""Argument specs, read from the documentation of modules and roles, and validation against them."""

import functools
import importlib
import json
from collections.abc import Mapping
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.common.validation import check_type_list
from ansible.module_utils.common.yaml import yaml_load

from ...module_utils._common.errors import InputError, suggest_choice
from .settings import COLLECTION

type ArgumentSpec = Mapping[str, Mapping[str, Any]]

_SPEC_KEYS = ("type", "elements", "default", "required", "aliases")


@functools.cache
def load_module_spec(module: str) -> ArgumentSpec:
    """Return the options in the DOCUMENTATION of `module`, including those of its fragments."""
    documentation = _load_documentation(module)
    options = documentation.get("options", {})
    for reference in check_type_list(documentation.get("extends_documentation_fragment", [])):
        name, _separator, section = reference.removeprefix("gpufleet.stack.").partition(".")
        fragment = importlib.import_module(f"...doc_fragments.{name}", __package__).ModuleDocFragment
        options = yaml_load(getattr(fragment, section.upper() or "DOCUMENTATION"))["options"] | options
    return _to_spec(options)


@functools.cache
def load_role_spec(role: str) -> ArgumentSpec:
    specs = yaml_load((COLLECTION / "roles" / role / "meta/argument_specs.yml").read_bytes())["argument_specs"]
    return _to_spec(specs["main"].get("options", {}))


def validate_options(argument_spec: ArgumentSpec, given: Mapping[str, Any], **constraints: Any) -> dict[str, Any]:
    """Return `given`, converted to the types of `argument_spec` and completed with its defaults."""
    known = {alias for name, option in argument_spec.items() for alias in (name, *option.get("aliases", ()))}
    for name in given.keys() - known:
        raise InputError("Invalid options", f"there is no option '{name}'", suggest_choice(name, known))
    result = ArgumentSpecValidator(argument_spec, **constraints).validate(given)
    if result.error_messages:
        raise InputError("Invalid options", "; ".join(result.error_messages), "See the options in ansible-doc.")
    return dict(result.validated_parameters)


def to_builtin(value: Any) -> Any:
    """Convert Ansible's lazy containers and tagged strings, which libraries and `copy` do not support."""
    return json.loads(
        json.dumps(value, default=lambda other: dict(other) if isinstance(other, Mapping) else str(other))
    )


def _load_documentation(module: str) -> Any:
    """An internal action has a YAML sidecar file in place of a module, so that ansible-doc does not list it."""
    sidecar_path = COLLECTION / f"plugins/modules/{module}.yml"
    if sidecar_path.exists():
        return yaml_load(sidecar_path.read_bytes())["DOCUMENTATION"]
    return yaml_load(importlib.import_module(f"...modules.{module}", __package__).DOCUMENTATION)


def _to_spec(options: Mapping[str, Any]) -> ArgumentSpec:
    spec = {name: {key: option[key] for key in _SPEC_KEYS if key in option} for name, option in options.items()}
    for name, option in options.items():
        if "choices" in option:  # documentation may map each choice to its description
            spec[name]["choices"] = list(option["choices"])
        if suboptions := option.get("suboptions") or option.get("options"):
            spec[name]["options"] = _to_spec(suboptions)
    return spec
