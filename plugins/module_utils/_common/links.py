"""Link a library's files into a CUDA home. A manifest in the home lists the managed links and what each replaced.

Several homes can link into one directory, such as /usr/include. A link there stays until the last home releases it.
"""

import filecmp
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Optional, TypedDict

from .changes import Changes
from .errors import ConflictError
from .files import data_digest, read_document, write_document
from .process import run

FORMAT = 1
# One symlink for each home with links outside itself, so that homes that share a directory find each other.
HOME_REGISTRY = Path("~/.local/state/gpufleet/cuda-homes")


class Link(TypedDict):
    replaced: Optional[str]  # the target of the unmanaged link that was at this path
    targets: list[str]  # more than one only during a switch


class LinkManifest:
    def __init__(self, home: Path, library: str) -> None:
        self.home = home
        self._path = home / f".gpufleet-{library.lower()}.json"
        self._saved = self._read()
        self.links = self._read()

    def owns(self, path: Path) -> bool:
        """Return whether `path` is a managed link that nobody has changed."""
        return path in self.links and _read_target(path) in self.links[path]["targets"]

    def save(self) -> None:
        if self.links == self._saved:
            return
        if self.links:
            write_document(self._path, FORMAT, {"links": {str(path): link for path, link in self.links.items()}})
        else:
            self._path.unlink()
        self._saved = self._read()

    def _read(self) -> dict[Path, Link]:
        return {Path(path): link for path, link in (read_document(self._path, FORMAT) or {}).get("links", {}).items()}


def get_library_directory(home: Path) -> Path:
    return (home / ("lib" if (home / "lib").is_dir() and not (home / "lib64").exists() else "lib64")).resolve()


def relink(home: Path, library: str, desired: Mapping[Path, Path], changes: Changes) -> None:
    """Create the `desired` links and release the home's others. Nothing changes if a regular file has one's path."""
    manifest = LinkManifest(home.resolve(), library)
    is_external = {path: manifest.home not in path.parents for path in (*manifest.links, *desired)}
    peers = _read_peer_manifests(manifest.home, library) if any(is_external.values()) else []
    released = manifest.links.keys() - desired.keys()
    new_targets = {path: _get_next_target(path, manifest, peers) for path in released if manifest.owns(path)}
    new_targets.update({path: str(source) for path, source in desired.items() if not _provides_file(path, source)})

    regular_files = sorted(str(path) for path in new_targets if path.exists() and not path.is_symlink())
    if regular_files:
        raise ConflictError(
            f"Cannot link {library} into {home}",
            f"these are regular files, perhaps of another {library}:\n  " + "\n  ".join(regular_files),
            "Move them away, or ask for the version that they belong to.",
        )
    for path, target in sorted(new_targets.items()):
        changes.record(str(path), _read_target(path), target)
    if changes.check_mode:
        return

    if any(is_external[path] for path in desired):
        set_symlink(_get_registry_entry(manifest.home), str(manifest.home))
    for path in desired:
        _record_link(path, new_targets.get(path), manifest, peers)
    manifest.save()  # with old and new targets, so that an interrupted run leaves no orphan
    for path, target in new_targets.items():
        set_symlink(path, target)
    for path in released:
        _release_to_peers(path, manifest.links.pop(path), peers)
    for path in new_targets.keys() & desired.keys():
        manifest.links[path]["targets"] = [str(desired[path])]
    for changed_manifest in (*peers, manifest):
        changed_manifest.save()
    if any(is_external.values()) and not manifest.links:
        _get_registry_entry(manifest.home).unlink(missing_ok=True)
    if new_targets and os.geteuid() == 0:
        run(["/sbin/ldconfig", "-X"])


def set_symlink(path: Path, target: Optional[str]) -> None:
    """Atomically make `path` a symlink to `target`, or delete it if `target` is None."""
    if target is None:
        path.unlink()
    elif target != _read_target(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".partial-{os.getpid()}")
        partial.symlink_to(target)
        partial.replace(path)


def _record_link(path: Path, new_target: Optional[str], manifest: LinkManifest, peers: Iterable[LinkManifest]) -> None:
    """Record a link that is about to get `new_target`, or that a peer has already created with the right target."""
    if not manifest.owns(path):
        peer_link = next((peer.links[path] for peer in peers if peer.owns(path)), None)
        if peer_link:
            manifest.links[path] = {"replaced": peer_link["replaced"], "targets": [os.readlink(path)]}
        elif new_target:
            manifest.links[path] = {"replaced": _read_target(path), "targets": []}
    if new_target:
        manifest.links[path]["targets"].append(new_target)


def _get_next_target(path: Path, manifest: LinkManifest, peers: Iterable[LinkManifest]) -> Optional[str]:
    """Return the target of a released link: that of a peer that still needs it, or else the one that it replaced."""
    peer_targets = (peer.links[path]["targets"][-1] for peer in peers if path in peer.links)
    return next(peer_targets, manifest.links[path]["replaced"])


def _release_to_peers(path: Path, released: Link, peers: Iterable[LinkManifest]) -> None:
    """Keep peers from restoring a released link, which a manifest of release 0.1.0 may list as `replaced`."""
    for link in (peer.links[path] for peer in peers if path in peer.links):
        if link["replaced"] != released["replaced"] and link["replaced"] in released["targets"]:
            link["replaced"] = None if released["replaced"] in link["targets"] else released["replaced"]


def _read_peer_manifests(home: Path, library: str) -> list[LinkManifest]:
    """Release 0.1.0 registered no home, so the sibling directories are read too."""
    candidates = [*HOME_REGISTRY.expanduser().glob("*"), *home.parent.glob("*")]
    homes = {path.resolve() for path in candidates if os.path.isdir(path) and os.access(path, os.X_OK)}
    return [LinkManifest(peer, library) for peer in sorted(homes - {home})]


def _get_registry_entry(home: Path) -> Path:
    return HOME_REGISTRY.expanduser() / data_digest(str(home))[:16]


def _read_target(path: Path) -> Optional[str]:
    return os.readlink(path) if path.is_symlink() else None


def _provides_file(path: Path, source: Path) -> bool:
    """Return whether `path` is `source`, a link to it, or a copy of it."""
    return path.is_file() and (path.samefile(source) or (not path.is_symlink() and filecmp.cmp(path, source)))
