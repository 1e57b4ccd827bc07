"""One environment on this machine, managed without the cost of a playbook."""

import os
import shutil
from pathlib import Path

from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.generation import CondaGeneration
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.operation import CondaEnv

from . import get_cached_directory, run_command
from .channel import Channel
from .conda import get_tiny_channel
from .local_context import apply_operation, create_operation
from .tools import copy_packages


def get_python_channel():
    """Return the tiny channel with a real Python, and with `lazy` 1.0 and 2.0, whose submodule has its version."""

    def build(directory):
        channel = Channel(shutil.copytree(get_tiny_channel(), directory, dirs_exist_ok=True))
        copy_packages(channel, "python 3.12.*")
        for version in ("1.0", "2.0"):
            files = {
                "site-packages/lazy/__init__.py": "def main():\n    import runpy, sys\n    runpy.run_path(sys.argv[1])",
                "site-packages/lazy/late.py": f"VERSION = {version!r}",
                "info/link.json": '{"noarch": {"type": "python", "entry_points": ["lazy = lazy:main"]}}',
            }
            channel.add("lazy", version, ["python"], files, subdir="noarch", noarch="python")

    return get_cached_directory("channel", [Path(__file__).read_text(), get_tiny_channel().name], build)


class LocalEnvironment:
    def __init__(self, directory, channel=None, name="e"):
        self.directory, self.prefix = directory, directory / "envs" / name
        self.generations_directory = self.prefix.with_name(f".{name}.gpufleet")
        if not (directory / "channel").exists():
            shutil.copytree(channel or get_tiny_channel(), directory / "channel", copy_function=_link_package)
            (directory / "home").mkdir()
        self.channel = Channel(directory / "channel")
        self.variables = {
            "stack_store": str(directory / "store"),
            "stack_mirrors": {"conda-forge": self.channel.url, "pypi": (directory / "simple").as_uri()},
        }
        self.environ = {**os.environ, "HOME": str(directory / "home")}

    def create_operation(self, operation_class, options, check_mode=False):
        variables = self.variables | {"ansible_check_mode": check_mode}
        operation = create_operation(operation_class, {"prefix": str(self.prefix), **options}, variables, self.environ)
        operation.context.action._task.check_mode = check_mode
        return operation

    def apply(self, *packages, operation=CondaEnv, check_mode=False, fails=False, **options):
        """Return the result of a conda_env task."""
        options = {"packages": list(packages), **options} if packages else options
        result = apply_operation(self.create_operation(operation, options, check_mode))
        assert bool(result.get("failed")) == fails, result.get("msg", result)
        return result

    def manage(self, **options):
        """Return the result of a conda_generation task."""
        return self.apply(operation=CondaGeneration, **options)

    def roll_back(self, **options):
        return self.manage(state="active", generation="previous", **options)

    def list_generations(self):
        return sorted(path for path in self.generations_directory.glob("*/conda-meta") if not path.parent.is_symlink())

    def run(self, name, *args):
        """Return the output of the executable `name` of the environment."""
        return run_command(self.prefix / "bin" / name, *args, env=self.environ)

    def write(self, name, text):
        (self.prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (self.prefix / name).write_text(text)

    def read(self, name):
        return (self.prefix / name).read_text()


def _link_package(source, target):
    return shutil.copy(source, target) if source.endswith(".json") else os.symlink(source, target)
