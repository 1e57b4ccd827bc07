"""For check mode: predict which of the users' files a change moves to a backup."""

import os

from .._common.ownership import list_mount_points
from .._common.protocol import ModuleCall, Result
from .._generations.contents import Contents
from .._generations.garbage_collection import find_garbage, list_unsaved_files
from .._generations.layout import Generations
from .backup import is_file_or_symlink, predict_backups, select_user_files
from .manifest import FileManifest, list_conflicts, list_package_files, list_unmanaged_files
from .prefix import Prefix, expand_prefix, format_dist
from .schema import PreviewParams
from .snapshot import get_installed_path, list_parents
from .stamps import is_edited_configuration
from .unlinking import list_unlinked_files
from .update import list_orphaned_files


def preview_backups(call: ModuleCall[PreviewParams]) -> Result:
    """The controller must download packages to list their files. It sends `incoming` only after `has_user_files`."""
    params = call.params
    prefix = expand_prefix(params["prefix"])
    outgoing = list_unlinked_files(prefix, list(map(format_dist, params["unlink"])))
    outgoing += list_package_files(prefix, [], params["uninstall"] + prefix.find_metadata_paths(params["pip_names"]))
    outgoing += list_orphaned_files(prefix, params)
    incoming = [get_installed_path(path, params["site_packages"]) for path in params["incoming"]]
    forced = list_package_files(prefix, [], params["manually_installed"])
    if params["has_generations"]:
        generations = Generations(prefix).load()
        displaced = {*outgoing, *_list_displaced_files(prefix, incoming), *_list_reverted_files(generations, params)}
        existing = (name for name in displaced if is_file_or_symlink(prefix.path / name))
        groups = [select_user_files(prefix, existing, forced), *_list_collected_files(generations, params)]
        backups = generations.plan_backups(*groups)
    else:
        backups = predict_backups(prefix, outgoing, incoming, forced)
    has_user_files = any(list_unmanaged_files(prefix)) or bool(list_mount_points(prefix.path))
    return {"backups": backups, "has_user_files": has_user_files}


def _list_reverted_files(generations: Generations, params: PreviewParams) -> list[str]:
    """Return the changed files that a new generation gets anew from a package that stays, or from its link script."""
    contents = Contents(generations, generations.get_current())
    packages, rebuilt = contents.list_packages(), set(contents.metadata.generated)
    rebuilt.update(*(packages.get(package, ()) for package in params["repeated"]))
    names = rebuilt.intersection(contents.list_changed_files())
    return [name for name in names if not is_edited_configuration(contents.prefix.path, name)]


def _list_collected_files(generations: Generations, params: PreviewParams) -> list[list[str]]:
    """Return the users' files in each generation that the change releases. This modifies `generations` in memory."""
    host = generations.host
    host.candidate = None
    if not params["is_repair"]:
        host.previous = generations.get_id(generations.get_current())
        if params["history_root"]:
            from .._state.history import History

            history = History(params["history_root"]).load()  # the new stack displaces `oldest`
            stacks = filter(None, (history.last, history.previous))
            host.state_ids = [stack["envs"].get(str(generations.public_path), "") for stack in stacks]
    return [list_unsaved_files(generations, contents) for contents in find_garbage(generations)]


def _list_displaced_files(prefix: Prefix, incoming: list[str]) -> list[str]:
    """A new generation has a directory where `prefix` has a user's symlink, so the symlink itself is displaced."""
    manifest = FileManifest(prefix)
    symlinks = [
        name for name in list_parents(incoming) if os.path.islink(prefix.path / name) and not manifest.is_managed(name)
    ]
    parents = tuple(f"{name}/" for name in symlinks)
    return [*symlinks, *list_conflicts(prefix, [name for name in incoming if not name.startswith(parents)])]
