"""conda-forge's R in an environment that tests may change, and `r_packages` run on it without Ansible."""

import asyncio
import json
import re
import shutil

import rattler
from ansible_collections.gpufleet.stack.plugins.module_utils._common.cache import Cache
from ansible_collections.gpufleet.stack.plugins.module_utils._common.protocol import ModuleCall
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.context import TaskContext
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._fetch.mirrors import Mirrors
from ansible_collections.gpufleet.stack.plugins.plugin_utils._r.operation import RPackages

from . import run_command
from .fleet_lock import create_fleet_lock
from .tools import get_tool_prefix


def create_r_environment(prefix):
    records = [
        rattler.PrefixRecord.from_path(path) for path in get_tool_prefix("r-base 4.5.*").glob("conda-meta/*.json")
    ]
    asyncio.run(rattler.install(records, prefix, show_progress=False))
    shutil.rmtree(prefix / "etc/conda/activate.d")  # the compilers need only PATH, and the hooks take seconds


def read_versions(library):
    """Return the version of each package in `library`, other than R's own."""
    descriptions = {path.parent.name: path.read_text("latin-1") for path in library.glob("[!.]*/DESCRIPTION")}
    return {
        name: re.search("^Version: (.*)", text, re.MULTILINE)[1]
        for name, text in descriptions.items()
        if "Part of R" not in text
    }


class RHost:
    def __init__(self, prefix, directory, mirror_url):
        self.prefix, self.library, self.rscript = prefix, prefix / "lib/R/library", prefix / "bin/Rscript"
        self.directory, self.mirror_url = directory, mirror_url

    def evaluate(self, code):
        return run_command(self.rscript, "-e", code)

    def install_with_r(self, names, library):
        library.mkdir(parents=True, exist_ok=True)
        self.evaluate(f"install.packages(c({json.dumps(names)[1:-1]}), '{library}', repos='{self.mirror_url}')")

    def run_task(self, *packages, check_mode=False):
        """Return the task's result. A failure is raised as StackError."""
        operation = self._create_operation(packages, check_mode)
        result, context = operation.apply(), operation.context
        context.fleet_lock.promote([] if check_mode else context.lock_entries)
        return result | {"warnings": context.warnings}

    def is_pending(self, *packages):
        """Return whether the inspection finds that the task must run."""
        operation = self._create_operation(packages, check_mode=True)
        call = operation.build_inspection()
        return operation.inspect(operation.context.call(call.function, call.params)) is None

    def _create_operation(self, packages, check_mode):
        settings = Settings(self.directory / "store", Mirrors({"cran": self.mirror_url}))
        context = _InProcessContext(settings, Cache(str(self.directory / "cache")), check_mode)
        return RPackages(context, {"packages": list(packages), "rscript": str(self.rscript)})


class _InProcessContext(TaskContext):
    check_mode = False

    def __init__(self, settings, cache, check_mode):
        self.settings, self.cache, self.check_mode, self.warnings, self.task_vars = settings, cache, check_mode, [], {}
        self.lock_entries = []
        self.fleet_lock = create_fleet_lock(self.store, self.lock_entries)

    def call(self, function, params, blobs=(), cached_blobs=()):
        for blob in blobs:
            self.cache.path(blob).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.store.path(blob), self.cache.path(blob))
        return json.loads(json.dumps(function(ModuleCall(json.loads(json.dumps(params)), self.cache, self.check_mode))))
