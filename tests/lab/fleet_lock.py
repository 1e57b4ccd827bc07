"""A `FleetLock` for in-process tests."""

import tempfile
from pathlib import Path

from ansible_collections.gpufleet.stack.plugins.plugin_utils._lock.fleet_lock import FleetLock, LockOptions


def create_fleet_lock(store, entries=None, **options):
    """Return the fleet lock of a new run, which appends the entries that it uses to `entries`."""
    run_directory = Path(tempfile.mkdtemp(prefix="run-", dir=store.root.parent))
    return FleetLock(store, run_directory, LockOptions(**options), [] if entries is None else entries)
