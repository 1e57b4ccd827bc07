"""Run a command inside an environment as `conda activate` would, but without conda."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, Optional

from .._common.process import ProcessResult, run
from .._common.secrets import register_variables
from .prefix import Prefix

# A script may change the arguments or the directory, or exit, which must not pass for the command's success.
_HOOKS = """
readonly -a __command=("$@"); readonly __directory=$PWD
trap 'echo "The activation script $hook exited." >&2; builtin exit 1' EXIT
for hook in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do if [ -f "$hook" ]; then . "$hook" >&2; fi; done
trap - EXIT; builtin cd "$__directory" 2>/dev/null || :; builtin exec "${__command[@]}"
"""
# Runs the packages' activation scripts, and then the command that follows it.
ACTIVATION_ARGV = ("bash", "-c", _HOOKS, "activate")


def run_activated(
    prefix: Prefix, argv: Sequence[Any], env: Mapping[str, Optional[str]], **options: Any
) -> ProcessResult:
    isolation = {"PYTHONPATH": None, "PYTHONHOME": None, "PYTHONNOUSERSITE": "1"}
    return run([*ACTIVATION_ARGV, *argv], env={**isolation, **get_activation_variables(prefix), **env}, **options)


def get_activation_variables(prefix: Prefix) -> dict[str, str]:
    """Return the variables that activation sets before the packages' scripts run."""
    variables: dict[str, str] = {}
    for path in sorted(prefix.path.glob("etc/conda/env_vars.d/*")):
        variables.update(json.loads(path.read_bytes()))
    variables.update({name: value for name, value in prefix.read_variables().items() if value != "***unset***"})
    register_variables(variables)
    variables.update(CONDA_PREFIX=str(prefix.path), PATH=f"{prefix.path}/bin:{os.environ.get('PATH', os.defpath)}")
    return variables
