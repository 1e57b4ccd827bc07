"""Delete the generations that nothing needs."""

import contextlib
import os
from collections.abc import Collection

from .._environment.prefix import Prefix
from .._environment.schema import Backups
from .contents import Contents
from .layout import Generations
from .processes import list_processes


def list_retention_reasons(generations: Generations, assumes_idle: bool = False) -> dict[str, list[str]]:
    """Return why each generation is retained. With `assumes_idle`, jobs that this host cannot see do not count."""
    hosts, public_path = generations.hosts.values(), generations.public_path
    public_id = generations.get_id(Prefix(public_path.resolve() if public_path.is_symlink() else public_path))
    references: dict[str, Collection[object]] = {
        "current": [public_id, *generations.list_host_links().values()],
        "candidate": [host.candidate for host in hosts],
        "labeled": generations.list_labels().values(),
    }
    processes, reasons = None, {}
    for generation_id in generations.list_ids():
        generation, metadata = generations.get(generation_id), generations.read_metadata(generation_id)
        state_id = generation.read_state_id()
        conditions = {reason: generation_id in ids for reason, ids in references.items()}
        conditions["rollback target"] = any(
            generation_id == host.previous or state_id in host.state_ids for host in hosts
        )
        conditions["has mounts"] = metadata.has_mounts
        if not any(conditions.values()):
            processes = list(list_processes()) if processes is None else processes
            conditions["in use"] = any(process.uses(generation.path) for process in processes)
            has_hidden_jobs = generations.is_shared or any(process.may_use(public_path) for process in processes)
            conditions["may be in use"] = has_hidden_jobs and metadata.has_served and not assumes_idle
        reasons[generation_id] = [reason for reason, applies in conditions.items() if applies]
    return reasons


def find_garbage(generations: Generations, assumes_idle: bool = False) -> list[Contents]:
    ids = (item for item, reasons in list_retention_reasons(generations, assumes_idle).items() if not reasons)
    return [contents for item in ids if not (contents := Contents(generations, generations.get(item))).mounts]


def collect_garbage(generations: Generations, assumes_idle: bool = False) -> Backups:
    """Return the backups of the files that users wrote into a generation after it left service."""
    backups: Backups = {}
    garbage = find_garbage(generations, assumes_idle)
    for contents in garbage:
        backups.update(generations.create_backups(contents.prefix, list_unsaved_files(generations, contents)))
        generations.delete(contents.id)
    if garbage:
        generations.prune_trees()
    return backups


def list_unsaved_files(generations: Generations, contents: Contents) -> list[str]:
    """Return the users' files of a generation that exist in no other."""
    saved, current = {**contents.metadata.carried, **contents.metadata.discarded}, generations.get_current().path

    def is_in_current(name: str) -> bool:
        with contextlib.suppress(OSError):
            return os.path.samestat(os.lstat(contents.prefix.path / name), os.lstat(current / name))
        return False

    stamps = contents.get_stamps(contents.list_changed_files())
    return sorted(name for name, stamp in stamps.items() if saved.get(name) != stamp and not is_in_current(name))
