"""Send blobs from the store to a host, whose `Cache.receive` reads the resulting `Transfer`."""

import tarfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...module_utils._common.cache import ArtifactRef, Transfer, is_private
from ...module_utils._common.protocol import Result
from .._executor import progress
from .._store.store import ArtifactStore

if TYPE_CHECKING:
    from .context import HostCall, TaskContext

# Small blobs share an archive. It is a second copy on the controller for each active host, so its size is limited.
MAX_ARCHIVE_BYTES = 128 << 20
MAX_ARCHIVED_BLOB_BYTES = 8 << 20


def send_with_blobs(
    context: "TaskContext", blobs: Sequence[ArtifactRef], send: Callable[[Transfer | None, "HostCall | None"], Result]
) -> Result:
    """Call `send` with a transfer of `blobs`, and the call that downloads those which the host's relays can serve.

    If they do not serve all of those, the host runs nothing else, and `send` is called again to transfer the rest.
    """
    if (
        not blobs
        or _can_read_store(context)
        or context.container
        or context.get_target_variable("stack_relays") is None
    ):
        return send(transfer_blobs(context, blobs), None)
    from .._relays.sources import build_download, record_failures

    public_blobs = [blob for blob in blobs if not is_private(context.store.path(blob))]
    if not (download := build_download(context, public_blobs)):
        return send(transfer_blobs(context, blobs), None)
    private_blobs = [blob for blob in blobs if is_private(context.store.path(blob))]
    result = send(transfer_blobs(context, private_blobs) or Transfer(archives=[], files=[], urls=[]), download)
    reply = result.pop("download")
    record_failures(context, reply["failed_urls"])
    unserved_blobs = [blob for blob in public_blobs if blob in reply["unserved_blobs"]]
    if unserved_blobs and "missing_blobs" in result:
        return send(transfer_blobs(context, unserved_blobs), None)
    return result


def transfer_blobs(context: "TaskContext", blobs: Sequence[ArtifactRef]) -> Transfer | None:
    """Make `blobs` available to the host: by URL where possible, and otherwise over the connection."""
    if not blobs:
        return None
    action, store = context.action, context.store
    if _can_read_store(context):
        return {"archives": [], "files": [], "urls": _list_urls(blobs, (store.root / "blobs").as_uri())}
    store_url = (context.settings.store_url or "").rstrip("/")
    # A web server must not be able to read a private blob, so the controller sends it.
    served_blobs = [blob for blob in blobs if store_url and not is_private(store.path(blob))]
    remote_paths = []

    def upload_file(path: Path, name: str) -> str:
        shell = action._connection._shell
        remote_paths.append(shell.join_path(shell.tmpdir or action._make_tmp_path(), name))
        with progress.report_stage("uploading"):
            return str(action._transfer_file(str(path), remote_paths[-1]))

    transfer = upload_blobs([blob for blob in blobs if blob not in served_blobs], store, upload_file)
    if remote_paths and action._is_become_unprivileged():
        action._fixup_perms2([action._connection._shell.tmpdir, *remote_paths])
    return transfer | {"urls": _list_urls(served_blobs, store_url)}


def upload_blobs(
    blobs: Sequence[ArtifactRef], store: ArtifactStore, upload_file: Callable[[Path, str], str]
) -> Transfer:
    """Upload `blobs` with `upload_file`, which copies a file to the host under a name and returns its path there."""
    transfer = Transfer(archives=[], files=[], urls=[])
    large_blobs = [blob for blob in blobs if store.path(blob).stat().st_size >= MAX_ARCHIVED_BLOB_BYTES]
    for index, batch in enumerate(_split_into_batches([blob for blob in blobs if blob not in large_blobs], store)):
        with store.create_temp_directory() as temp_directory:
            path = temp_directory / f"archive-{index}.tar"
            with tarfile.open(path, "w", dereference=True, copybufsize=1 << 20) as archive:  # type: ignore[call-overload]
                for blob in batch:
                    archive.add(store.path(blob), blob["sha256"])
            transfer["archives"].append({"path": upload_file(path, path.name), "blobs": batch})
    for index, blob in enumerate(large_blobs):
        transfer["files"].append((blob, upload_file(store.path(blob), f"blob-{index}")))
    return transfer


def _can_read_store(context: "TaskContext") -> bool:
    return context.action._connection.transport == "local" and not context.action._is_become_unprivileged()


def _list_urls(blobs: Sequence[ArtifactRef], base_url: str) -> list[tuple[ArtifactRef, str]]:
    return [(blob, f"{base_url}/{blob['sha256']}") for blob in blobs]


def _split_into_batches(blobs: Sequence[ArtifactRef], store: ArtifactStore) -> Iterator[list[ArtifactRef]]:
    batch: list[ArtifactRef] = []
    batch_size = 0
    for blob in blobs:
        size = store.path(blob).stat().st_size
        if batch_size + size > MAX_ARCHIVE_BYTES:
            yield batch
            batch, batch_size = [], 0
        batch.append(blob)
        batch_size += size
    if batch:
        yield batch
