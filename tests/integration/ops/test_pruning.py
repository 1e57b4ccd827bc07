"""stack_store deletes nothing while it is in doubt. tests/integration/bundle shows what it lists and deletes."""

import os

from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore
from lab.playbook import run_playbook


def test_unsafe_pruning_is_rejected(tmp_path):
    variables = {"stack_store": str(tmp_path / "store")}
    store = ArtifactStore(Settings.read(variables.get))
    (tmp_path / "lock.json").write_text("{")
    os.utime(store.path(store.fetch((tmp_path / "lock.json").as_uri())), (0, 0))

    def prune(**options):
        return {"gpufleet.stack.stack_store": {"prune": True, **options}, "ignore_errors": True}

    tasks = [prune(lock_dirs=[tmp_path]), prune() | {"vars": {"stack_offline": True}}, prune()]
    corrupt, offline, forced = run_playbook(tasks, vars=variables).get_results()
    assert f"Cannot tell which packages {tmp_path}/lock.json needs" in corrupt["msg"]
    assert (offline["freed"], forced["freed"]) == (0, 1)
