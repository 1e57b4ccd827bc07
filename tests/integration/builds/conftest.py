import os
import sys

import pytest
from ansible_collections.gpufleet.stack.plugins.plugin_utils._builds.wheel_build import WheelBuild
from lab.fleet import Fleet
from lab.local_context import apply_operation, create_operation
from lab.playbook import run_playbook


@pytest.fixture
def fleet():
    with Fleet() as fleet:
        yield fleet


@pytest.fixture
def host_variables(tmp_path):
    directories = {"stack_store": tmp_path / "store", "stack_cache_dir": tmp_path / "cache"}
    return {"ansible_python_interpreter": sys.executable, **directories}


@pytest.fixture
def wheel_options(tmp_path):
    paths = {"src": tmp_path / "project", "dest": tmp_path / "wheels", "python": sys.executable}
    return {"isolated": False, "cuda_home": "", **paths}


@pytest.fixture
def play_builds(host_variables, wheel_options):
    """Run a playbook with one wheel_build task for each keyword, and return the results by keyword."""

    def play_builds(*arguments, env=None, variables=None, **tasks):
        playbook = [
            {"name": name, "gpufleet.stack.wheel_build": wheel_options | options, "ignore_errors": True}
            for name, options in tasks.items()
        ]
        run = run_playbook(playbook, *arguments, vars=host_variables | (variables or {}), env=env)
        return {name: run.get_result(name) for name in tasks} | {"output": run.output}

    return play_builds


@pytest.fixture
def run_builds(host_variables, wheel_options):
    """Like `play_builds`, without a playbook. `env` applies only to the host."""

    def run_builds(env=None, **tasks):
        host_env = os.environ | (env or {})
        return {
            name: apply_operation(create_operation(WheelBuild, wheel_options | options, host_variables, host_env))
            for name, options in tasks.items()
        }

    return run_builds
