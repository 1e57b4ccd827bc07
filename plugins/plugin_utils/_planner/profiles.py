"""Resolve the options of a plan: the layers' defaults, then the profile and its ancestors, then `stack_` variables."""

import contextlib
import copy
import difflib
from collections.abc import Collection, Mapping
from typing import Any

from ansible.utils.vars import merge_hash

from ...module_utils._common.errors import InputError, ParameterError, suggest_choice
from .._ansible.variables import parse_boolean
from .._catalog.catalog import Catalog

# The `stack_` variables that no profile can set: those that the planner reads, and the rest.
PLAN_VARIABLES = ("profile", "catalogue", "accept_licenses")
_OTHER_VARIABLES = (
    "allow_reboot", "batch", "bundle", "bundle_signers", "busy", "busy_timeout", "cache_dir", "canaries", "drain",
    "facts_dir", "foreign_variables", "health_expected", "lock_file", "lock_update", "mirrors", "offline", "outcome",
    "plan", "reboot_required", "relay_credentials", "relays", "report_dir", "report_merge", "report_query", "resume",
    "retry_rejected", "rollback_to", "saved_facts", "solve", "store", "store_url", "uninstall_assume_idle",
    "uninstall_confirm", "verified",
)  # fmt: skip
_COMMON_VARIABLES = {"stack_env"}  # similar to one of this collection's, but widely used by others


def resolve_options(
    profile: str, variables: Mapping[str, Any], defaults: dict[str, Any], catalog: Catalog
) -> dict[str, Any]:
    """Return a validated value for each key of `defaults`. `variables` override those of `profile`."""
    overrides = {key: value for key, value in variables.items() if key in defaults}
    options = merge_hash(merge_hash(defaults, load_profile(profile, defaults, catalog)), overrides)
    return {key: copy.deepcopy(_validate_type(key, options[key], default)) for key, default in defaults.items()}


def find_root(variables: Mapping[str, Any], defaults: dict[str, Any]) -> str:
    """Return the option `root` before the host's facts are known. The planner reports invalid `variables`."""
    root = variables.get("root")
    if not root and variables.get("catalogue"):  # only a user's profile sets it
        with contextlib.suppress(InputError):
            profile = load_profile(str(variables.get("profile") or "base"), defaults, Catalog(variables["catalogue"]))
            root = profile.get("root")
    return str(root or defaults["root"])


def find_unknown_variables(variables: Collection[str], keys: Collection[str]) -> list[str]:
    """Return the `stack_` names in `variables` that this collection does not read, and reject misspelled ones.

    Other software has `stack_` variables too, so only a name that is similar to a known one is an error. With a prefix
    in capitals, it must differ in nothing else.
    """
    known = {*keys, *PLAN_VARIABLES, *_OTHER_VARIABLES}
    unknown = sorted(name for name in variables if name.lower().startswith("stack_"))
    unknown = [name for name in unknown if name.removeprefix("stack_") not in known and name not in _COMMON_VARIABLES]
    for variable in unknown:
        key = variable.lower().removeprefix("stack_").removesuffix("_version")
        for match in difflib.get_close_matches(key, known, n=1, cutoff=0.82 if variable.startswith("stack_") else 1):
            reason = "this collection does not read it; if something else does, list it in stack_foreign_variables"
            raise InputError(f"Unknown variable {variable}", reason, f"Did you mean 'stack_{match}'?")
    return [name for name in unknown if name.startswith("stack_")]


def load_profile(name: str, keys: Collection[str], catalog: Catalog, descendants: tuple[str, ...] = ()) -> Any:
    """Return the profile `name`, merged over those that it extends."""
    summary, chain = f"Invalid profile '{name}'", (*descendants, name)
    if name in descendants:
        raise InputError(summary, f"it extends itself ({' > '.join(chain)})", "Remove one `extends` of the cycle.")
    profile = catalog.get_profile(name)
    parent = profile.pop("extends", None)
    for key in profile.keys() - set(keys):
        raise InputError(summary, f"there is no key '{key}'", suggest_choice(key, [*keys, "extends"]))
    return merge_hash(load_profile(str(parent), keys, catalog, chain), profile) if parent else profile


def _validate_type(key: str, value: Any, default: Any) -> Any:
    """Require `value` to have the type of `default`, if that is a boolean, a list or a mapping."""
    if isinstance(default, bool):
        return parse_boolean(f"stack_{key}", value)
    if not isinstance(default, list | dict):
        return value
    if value is None:
        return default
    if not isinstance(value, type(default)):
        expected, example = ("a list", "[a, b]") if isinstance(default, list) else ("a mapping", "{name: value}")
        raise ParameterError(f"stack_{key}", value, expected, f"Write it like {example}.")
    if isinstance(default, list) or not default:
        return value
    for name in set(value) - set(default):
        raise InputError(f"Invalid stack_{key}", f"there is no key '{name}'", suggest_choice(name, default))
    return merge_hash(default, value)  # a profile may have set the mapping to null
