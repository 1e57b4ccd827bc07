"""Run git on the controller."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ....module_utils._common.process import ProcessResult, run
from ..tool_environment import get_tool_environment

# git sets these for a hook, where they would redirect our commands to the hook's repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


def run_git(directory: Path, *args: str, env: Mapping[str, str] | None = None) -> ProcessResult:
    defaults = {**dict.fromkeys(_REPOSITORY_VARIABLES), **get_tool_environment(), "GIT_TERMINAL_PROMPT": "0"}
    return run(["git", *args], {**defaults, **(env or {})}, cwd=directory)


def format_config(settings: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Return the variables that append `settings` to the git configuration in this process's environment."""
    offset = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    env = {"GIT_CONFIG_COUNT": str(offset + len(settings))}
    for index, (key, value) in enumerate(settings, offset):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return env
