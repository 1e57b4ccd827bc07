"""A controller that resolves environments for a new host, with real solvers and without a host."""

import shutil

from ansible import constants
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.context import TaskContext
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.operation import CondaEnv
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.resolver import (
    EnvironmentResolver,
    describe_bare_host,
)
from ansible_collections.gpufleet.stack.plugins.plugin_utils._nvidia.operation import NvidiaStack
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planner.planner import build_plan
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.bundle.writer import BundleWriter

from .channel import Channel
from .facts import create_facts
from .local_context import LocalAction


class Controller:
    """Resolves for a new host. Each call of `start_run` stands for another ansible-playbook process."""

    def __init__(self, directory, monkeypatch):
        self.directory, self._monkeypatch, self._run_count = directory, monkeypatch, 0
        self.channel = Channel(directory / "channel")
        self.lock_file = directory / "fleet.lock"
        for name, version, depends in (("lib", "1.0", []), ("app", "1.0", ["lib"]), ("python", "3.12.1", [])):
            self.channel.add(name, version, depends)
        self.channel.add("pip", "25.0")
        self.start_run()

    def start_run(self, pypi=None, **variables):
        self._run_count += 1
        self._monkeypatch.setattr(constants, "DEFAULT_LOCAL_TMP", str(self.directory / f"run-{self._run_count}"))
        mirrors = {"conda-forge": self.channel.url, **({"pypi": pypi} if pypi else {})}
        self._variables = {"stack_store": str(self.directory / "store"), "stack_mirrors": mirrors, **variables}

    def start_export(self, **variables):
        self.start_run(stack_lock_file=str(self.lock_file), stack_lock_update=True, **variables)

    def start_import(self, **variables):
        shutil.rmtree(self.directory / "store", ignore_errors=True)
        self.start_run(stack_lock_file=str(self.lock_file), **variables)

    def create_context(self):
        facts = {
            "ansible_facts": {"gpu": create_facts() | {"microarchitecture": "x86_64_v3"}},
            "inventory_hostname": self._variables.get("inventory_hostname", "a"),
        }
        return TaskContext(LocalAction({}), self._variables | facts)

    def resolve(self, *packages, verified=True, host=None, **options):
        """Return the versions that the host gets. `verified` says whether it then passes its checks."""
        context = self.context = self.create_context()
        self.options = {"prefix": "/envs/e", "packages": list(packages), **options}
        self.operation = CondaEnv(context, self.options)
        self.lock = self.create_resolver(host).resolve()[1]
        context.fleet_lock.promote(context.lock_entries if verified else [])
        return {item["name"]: item.get("commit") or item["version"] for item in (*self.lock.conda, *self.lock.pip)}

    def create_resolver(self, host=None):
        """Return a resolver for the last task. `host` overrides keys of a new host's inspection."""
        return EnvironmentResolver(self.operation, describe_bare_host(self.context.facts) | (host or {}))

    def write_bundle(self, *packages, **options):
        """Return the path of a bundle for an environment with `packages`."""
        context, bundle = self.create_context(), self.directory / "fleet.tar"
        operation = CondaEnv(context, {"prefix": "/envs/e", "packages": list(packages), **options})
        names = [str(path.relative_to(context.store.root)) for path in operation.list_artifacts()[1]]
        self.is_bundle_changed = BundleWriter(context.store, names, {}, []).update(bundle, check_mode=False)[0]
        return bundle

    def create_nvidia_lock(self, driver="580", os_name="ubuntu2204"):
        context, facts = self.create_context(), create_facts(os_name, gpus=["H100"])
        self.context, plan = context, build_plan({"driver": driver}, facts)
        return NvidiaStack(context, {"plan": plan["nvidia"]})._build_params(facts)[2]

    def resolve_driver(self, newest, verified=True, **request):
        """Return the driver that a new host gets if `newest` is the newest in its repositories."""
        versions = self.create_nvidia_lock(**request).resolve(["driver"], lambda: {"driver": {"driver": newest}})
        self.context.fleet_lock.promote(self.context.lock_entries if verified else [])
        return versions["driver"]["driver"]

    def reject(self, rejected, restored, is_explicit=True):
        identifiers = ({name: [version] for name, version in item.items()} for item in (rejected, restored))
        self.create_context().fleet_lock.reject("e", *identifiers, "a", is_explicit)
