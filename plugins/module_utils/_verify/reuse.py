"""The results that a run which has just applied its plan already knows, so that it does not repeat their checks."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from .._environment.prefix import Prefix
from .._facts.gpus import get_installed_driver_version
from .._state.history import History
from .checks import Check, CheckResult

IMPORTS_SCRIPT, COMMANDS_SCRIPT = "import_packages.py", "run_commands.sh"


def find_known_results(checks: Sequence[Check], root: str) -> dict[str, CheckResult]:
    """Return, by name, the results of the `verify` commands and of the import tests of unchanged environments."""
    summary = "the commands passed in the environment's task"  # which would otherwise have failed the host
    results = {
        check["name"]: CheckResult(name=check["name"], status="passed", summary=summary, figures={}, seconds=0)
        for check in checks
        if check["script"] == COMMANDS_SCRIPT
    }
    if import_checks := [check for check in checks if check["script"] == IMPORTS_SCRIPT]:
        results.update(_find_import_results(import_checks, History(root)))
    return results


def _find_import_results(checks: Sequence[Check], history: History) -> dict[str, CheckResult]:
    try:
        stack, record = history.load().last, history.read_verify()
    except OSError:  # another user's history
        return {}
    if not stack or not record or stack["driver"] != get_installed_driver_version():
        return {}
    unchanged = {
        check["name"]
        for check in checks
        if check in stack["checks"]
        and (prefix := check["prefix"])
        and Prefix(Path(prefix)).resolve_generation().read_state_id() == stack["envs"].get(prefix, "")
    }
    return {
        result["name"]: cast(CheckResult, {**result, "seconds": 0})
        for result in record["checks"]
        if result["name"] in unchanged and result["status"] == "passed"
    }
