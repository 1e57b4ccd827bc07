"""Turn an environment with generations back into a plain directory, which `remove_environment` then removes."""

import os
from pathlib import Path

from .._common.errors import ConflictError, join_names
from .._common.ownership import remove_tree
from .._environment.backup import create_backups
from .._environment.prefix import BACKUP_DIRECTORY, Prefix
from .contents import Contents
from .garbage_collection import list_unsaved_files
from .layout import Generations
from .processes import list_processes


def validate_removal(generations: Generations, ignores_jobs: bool = False) -> None:
    summary, current = f"Cannot remove {generations.public_path}", generations.get_current()
    if names := [f"{generations.public_path.name}@{name}" for name in generations.list_labels()]:
        reason = f"it has the labeled generations {join_names(names)}"
        raise ConflictError(summary, reason, "Remove their labels with conda_generation, and run again.")
    paths = [generations.public_path, *(generations.get(item).path for item in generations.list_ids())]
    processes = [] if ignores_jobs else list_processes()
    if jobs := [process.describe() for process in processes if any(map(process.uses, paths))]:
        raise ConflictError(summary, f"the processes {join_names(jobs)} use it", "Run again when they have ended.")
    others = [
        generation for generation in map(generations.get, generations.list_ids()) if generation.path != current.path
    ]
    if mounts := [f"{item.path}/{name}" for item in others for name in Contents(generations, item).mounts]:
        raise ConflictError(summary, f"an earlier generation has the mounts {join_names(mounts)}", "Unmount them.")


def has_saved_files(generations: Generations) -> bool:
    """Return whether `dissolve_generations` adds to the backups of the current generation."""
    return (generations.directory / BACKUP_DIRECTORY).exists() or any(_list_unsaved_files(generations).values())


def dissolve_generations(generations: Generations) -> None:
    """Keep only the current generation, at the public path, with all backups in it."""
    with generations.acquire_lock():
        current = generations.get_current()
        for generation_id, names in _list_unsaved_files(generations).items():
            generations.create_backups(generations.get(generation_id), names)
            if generations.get(generation_id).path == generations.public_path:  # a migration is pending
                generations.public_path.rename(generations.temp_directory / generation_id)
                generations.write_link(generations.public_path, current.path)
            else:
                generations.delete(generation_id)
        if current.path != generations.public_path:
            generations.public_path.unlink()
            if current.path.is_dir():
                current.path.rename(generations.public_path)
        for directory in sorted(generations.directory.glob(f"{BACKUP_DIRECTORY}/*")):
            generations.public_path.mkdir(exist_ok=True)
            create_backups(Prefix(generations.public_path), directory, _list_all_files(directory))
        for path in generations.directory.iterdir():
            if path.name != "lock":
                remove_tree(path)


def _list_unsaved_files(generations: Generations) -> dict[str, list[str]]:
    """Return the users' files that exist only in a generation other than the current one, by its ID."""
    others = (item for item in generations.list_ids() if generations.get(item).path != generations.get_current().path)
    return {item: list_unsaved_files(generations, Contents(generations, generations.get(item))) for item in others}


def _list_all_files(directory: Path) -> list[str]:
    paths = (path for path in directory.rglob("*") if path.is_symlink() or not path.is_dir())
    return [os.path.relpath(path, directory) for path in paths]
