"""The operations of conda_capture and conda_clone."""

import posixpath
from typing import TypedDict

from ...module_utils._common.cache import ArtifactRef
from ...module_utils._common.errors import ParameterError
from ...module_utils._common.protocol import Result
from ...module_utils._environment import capture, clone
from .._ansible.options import to_builtin
from .._executor.operation import Operation
from .._store.namespaces import Namespace
from .backups import report_backups
from .operation import CondaEnv


class _StoredCapture(TypedDict):
    archive: ArtifactRef
    unmoved: list[str]  # `PackedEnvironment.unrelocated`


class CondaCapture(Operation[None]):
    module = "conda_capture"

    def apply(self) -> Result:
        context, store = self.context, self.context.store
        prefix, target = self.options["prefix"], self.options["target"]
        if target and not target.startswith("/"):
            raise ParameterError("target", target, "an absolute path", "Start it with /.")
        # A whole fleet may delegate this task to one host, which then scans its files only once.
        source: capture.SourceInspection = store.get_or_create(
            Namespace.CAPTURE_INSPECTIONS,
            [context.task_id, context.delegate or context.host_name, prefix],
            lambda: to_builtin(context.call(capture.inspect_source, prefix)),
        )
        for mount_point in source["mount_points"]:
            context.warn(f"{mount_point} is a mount point, so the archive does not include it.")

        target = posixpath.normpath(target or source["prefix"])
        key = [source["prefix"], source["content_digest"], target]
        result = {"changed": not store.get_value(Namespace.CAPTURES, key), "prefix": source["prefix"], "target": target}
        if result["changed"] and context.check_mode:
            return result | {"archive": None, "checksum": None}
        stored = store.get_or_create(Namespace.CAPTURES, key, lambda: self._create_archive(source, target))
        for url in source["external_editables"]:
            context.warn(f"The editable package in {url} is outside the environment, so the archive omits its source.")
        if stored["unmoved"]:
            context.warn(f"These data files still contain {source['prefix']}: {', '.join(stored['unmoved'])}")
        return result | {"archive": str(store.path(stored["archive"])), "checksum": stored["archive"]["sha256"]}

    def _create_archive(self, source: capture.SourceInspection, target: str) -> _StoredCapture:
        context, conda_pack_prefix = self.context, f"{source['cache_directory']}/tools/conda-pack"
        CondaEnv(context, {"prefix": conda_pack_prefix, "packages": ["conda-pack>=0.7"], "in_place": True}).apply()
        params = capture.PackParams(prefix=source["prefix"], target=target, conda_pack_prefix=conda_pack_prefix)
        packed = to_builtin(context.call(capture.pack_environment, params))
        archive = context.collect_blob(packed["archive"])
        context.call(capture.evict_archive, archive)
        if target == source["prefix"]:
            original = {"content": source["content_digest"]}
            context.store.put_value(Namespace.CAPTURE_ORIGINALS, archive["sha256"], original)
        return {"archive": archive, "unmoved": packed["unrelocated"]}


class CondaClone(Operation[None]):
    module = "conda_clone"

    def apply(self) -> Result:
        context, prefix = self.context, self.options["prefix"]
        archive = context.fetch(self.options["src"], self.options["checksum"])
        original = context.store.get_value(Namespace.CAPTURE_ORIGINALS, archive["sha256"])
        params = clone.CloneParams(
            prefix=prefix,
            archive=archive,
            verify=self.options["verify"],
            source_digest=original and original["content"],
        )
        result = to_builtin(context.call(clone.inspect_clone, params))
        report_backups(context, result, result["backups"])
        is_occupied = result.pop("occupied")
        if result["changed"] and not context.check_mode:
            installed = context.call(clone.install_clone, params, [archive])
            result.update(packages=installed["packages"], pip_packages=installed["pip_packages"])
            context.warn(*installed["notices"])
            report_backups(context, result, installed["backups"])
        elif result["changed"] and is_occupied:
            paths = context.store.get_or_create(
                Namespace.ARCHIVE_PATHS, archive["sha256"], lambda: self._list_archive(archive)
            )["paths"]
            preview = context.call(clone.preview_backups, clone.PreviewParams(prefix=prefix, incoming=paths))
            report_backups(context, result, preview["backups"])
        return result

    def _list_archive(self, archive: ArtifactRef) -> dict[str, list[str]]:
        with clone.open_archive(self.context.store.path(archive)) as opened:
            return {"paths": [member.name for member in opened if not member.isdir()]}
