"""A controller that writes and loads bundles of arbitrary files through stack_bundle, without a playbook."""

import json
import os
import tarfile

from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._executor.bundling import Bundle, add_to_bundle
from ansible_collections.gpufleet.stack.plugins.plugin_utils._fetch.mirrors import Mirrors
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore

from .local_context import apply_operation, create_operation

LOCK = "locks/base-0123456789abcdef-linux-64.json"


class BundleController:
    def __init__(self, directory):
        self.store = ArtifactStore(Settings(directory / "store", Mirrors({})))
        self._directory = directory

    def write(self, bundle, *packages, check_mode=False, **options):
        """Bundle a file for each name in `packages`, and a lock that lists them. Return the task's result."""
        self.store.used.clear()
        for name in packages:
            if not (path := self._directory / name).exists():
                path.write_text(f"payload of {name}\n" * 100)
            self.store.fetch(path.as_uri())
        lock, text = self.store.root / LOCK, json.dumps({"format": 1, "conda": [], "pip": [], "names": packages})
        if not lock.exists() or lock.read_text() != text:
            lock.parent.mkdir(exist_ok=True)
            lock.write_text(text)
        options = {"path": bundle, "state": "written", "controller": False, **options}
        operation = self._create_operation(options, check_mode, ansible_play_hosts_all=[], ansible_play_hosts=[])
        add_to_bundle(operation.context, {*self.store.used, lock}, None)
        return apply_operation(operation)

    def load(self, bundle, check_mode=False, **variables):
        return apply_operation(self._create_operation({"path": bundle}, check_mode, **variables))

    def list_packages(self):
        return sorted(path.read_text().split()[2] for path in self.store.root.glob("blobs/*"))

    def read_lock(self):
        return json.loads((self.store.root / LOCK).read_text())["names"]

    def read_state(self):
        """Return the content of all that a bundle can add to the store."""
        patterns = ("blobs/*", "locks/*", "refs/*/*")
        return {path: path.read_bytes() for pattern in patterns for path in self.store.root.glob(pattern)}

    def _create_operation(self, options, check_mode, **variables):
        operation = create_operation(Bundle, options, {"stack_store": self.store.root, **variables})
        operation.context.action._task.check_mode = check_mode
        return operation


def read_member(bundle, name="manifest.json"):
    with tarfile.open(bundle) as archive:
        return archive.extractfile(name).read()


def list_bundled_packages(bundle):
    with tarfile.open(bundle) as archive:
        blobs = [member for member in archive if member.name.startswith("store/blobs/")]
        return sorted(archive.extractfile(member).read().decode().split()[2] for member in blobs)


def alter_payload(bundle):
    """Change one blob, but not the file's size, inode or modification time."""
    status = bundle.stat()
    bundle.write_bytes(bundle.read_bytes().replace(b"payload", b"PAYLOAD", 1))
    os.utime(bundle, ns=(status.st_atime_ns, status.st_mtime_ns))
