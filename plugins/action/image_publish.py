# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Name an image, push it, and save it as a file."""

import filecmp
import os
import re
import shutil
from pathlib import Path

from ..module_utils._common.changes import Changes
from ..module_utils._common.files import file_digest, open_atomic
from ..module_utils._common.managed_files import describe_backups, move_to_backup
from ..module_utils._common.protocol import Result
from ..module_utils._image.engine import content_of
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._ansible.artifacts import publish
from ..plugin_utils._image.action import ImageAction
from ..plugin_utils._store.namespaces import Namespace


class ImagePublish(ImageAction):
    module = "image_publish"

    def apply(self) -> Result:
        name, changes = self.options["name"], Changes(self.context.check_mode)
        image = self.image(self.options["source"] or name)
        content = content_of(image)
        changes.record(name, content_of(self.engine.image(name)), content)
        if changes and not self.context.check_mode:
            self.engine.run("tag", image["Id"], name, what=f"Cannot name the image {name}")
        if self.options["push"]:
            self._push(name, content, changes)
        archive = self.options["folder"] and Path(self.options["folder"]).absolute() / (
            re.sub(r"[/:]", "_", name) + ".tar"
        )
        if archive:
            self._save(name, content, archive, changes)
        for message in describe_backups(changes):
            self.context.warn(message)
        made = {"id": image["Id"], "archive": archive and str(archive)}
        return changes.result(**made, **publish(images={name: made}))

    def _push(self, name: str, content: str | None, changes: Changes) -> None:
        """A push sends only what the registry lacks, but does not say whether that was anything. The store does."""
        pushed = self.context.store.get_value(Namespace.IMAGE_PUSHES, name) or {}
        changes.record(f"{name} in its registry", pushed.get("content"), content)
        if not self.context.check_mode:
            self.engine.run("push", name, what=f"Cannot push {name}")
            self.context.store.put_value(Namespace.IMAGE_PUSHES, name, {"content": content})

    def _save(self, name: str, content: str | None, archive: Path, changes: Changes) -> None:
        saved = (
            self.context.store.get_value(Namespace.IMAGES, [name, content])
            if self.context.check_mode
            else self.archive(name)
        )
        if saved and archive.exists() and filecmp.cmp(self.context.store.path(saved), archive):
            return
        changes.record(str(archive), "another image" if archive.exists() else None, content)
        if os.path.lexists(archive) and not self._is_saved_image(archive):
            move_to_backup(archive, changes)
        if saved and not self.context.check_mode:
            with self.context.store.path(saved).open("rb") as source, open_atomic(archive) as target:
                shutil.copyfileobj(source, target)

    def _is_saved_image(self, path: Path) -> bool:
        """The store has a copy of every archive that this action wrote."""
        return (
            path.is_file()
            and not path.is_symlink()
            and self.context.store.path({"sha256": file_digest(path), "name": path.name}).exists()
        )


class ActionModule(OperationAction):
    operation = ImagePublish
