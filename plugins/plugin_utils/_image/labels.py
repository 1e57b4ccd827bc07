"""An image's labels: its plan, and a key that changes whenever a new build would differ."""

import difflib
import json
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from ...module_utils._common.errors import StackError
from ...module_utils._common.files import data_digest, file_digest
from ...module_utils._common.secrets import remove_userinfo_and_token
from ...module_utils._image.engine import Image
from .._ansible.context import TaskContext
from .._ansible.redaction import remove_secrets
from .._conda.operation import CondaEnv
from .._conda.target_selection import select_target
from .._fetch.source_directory import SourceDirectory

FORMAT = 1
KEY_LABEL, PLAN_LABEL = "io.gpufleet.key", "io.gpufleet.plan"

_FILE_OPTIONS = ("src", "patches", "script")


def compute_labels(
    context: TaskContext,
    plan: Mapping[str, Any],
    role_variables: Mapping[str, Any],
    facts: Mapping[str, Any],
    base: Image,
) -> dict[str, str]:
    """Return the labels for `plan`. The key covers locks, so it differs after a first build has written them."""
    inputs = [
        FORMAT,
        base["RootFS"]["Layers"],
        base["Config"],
        plan,
        role_variables,
        [_describe_environment(context, options, facts) for options in plan["envs"]],
        [_compute_file_digest(context, name) for name in _list_file_names(plan)],
    ]
    return {
        KEY_LABEL: data_digest(remove_userinfo_and_token(json.dumps(inputs, sort_keys=True))),
        PLAN_LABEL: json.dumps(remove_secrets(plan), sort_keys=True),
        "io.gpufleet.profile": plan["profile"],
    }


def get_labels(image: Image | None) -> dict[str, str]:
    return (image["Config"].get("Labels") or {}) if image else {}


def diff_labels(before: Mapping[str, str], after: Mapping[str, str], image_name: str) -> str:
    """Return a unified diff of the key and the plan."""

    def format_lines(labels: Mapping[str, str]) -> list[str]:
        if KEY_LABEL not in labels:
            return []
        text = yaml.safe_dump({"key": labels[KEY_LABEL], "plan": json.loads(labels[PLAN_LABEL])})
        return str(text).splitlines(keepends=True)

    return "".join(difflib.unified_diff(format_lines(before), format_lines(after), image_name, image_name, n=1))


def read_role_variables(context: TaskContext, plan: Mapping[str, Any]) -> dict[str, Any]:
    """Return the user's variables for the plan's roles, such as conda_condarc."""
    prefixes = tuple(role.rpartition(".")[2] + "_" for role in plan["roles"])
    return {name: context.get_variable(name) for name in context.task_vars if name.startswith(prefixes)}


def _describe_environment(context: TaskContext, given: Mapping[str, Any], facts: Mapping[str, Any]) -> list[Any]:
    environment = CondaEnv(context, given)
    request, locks = environment.request, environment.locks
    name = locks.stored.get_file_name(select_target(environment, {**facts, "cuda": None}))
    return [request.key, request.variables, locks.compute_digests().get(name)]


def _list_file_names(value: Any, is_file_option: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _list_file_names(item, is_file_option or name in _FILE_OPTIONS)
    elif isinstance(value, list):
        for item in value:
            yield from _list_file_names(item, is_file_option)
    elif is_file_option and isinstance(value, str) and "://" not in value:
        yield value


def _compute_file_digest(context: TaskContext, name: str) -> str | None:
    try:
        path = context.find_file(name)
    except StackError:  # one of the collection's scripts, or an error that its operation will report
        return None
    return SourceDirectory.scan(path).compute_digest() if path.is_dir() else file_digest(path)
