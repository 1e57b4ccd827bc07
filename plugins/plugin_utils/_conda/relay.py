"""`via: host`: a store whose downloads are made by the host."""

import base64
import zlib
from pathlib import Path

from ...module_utils._common.cache import format_blob_key
from ...module_utils._common.download import DownloadError
from ...module_utils._environment.relay import RelayParams, relay_download
from .._ansible.context import TaskContext
from .._store.store import ArtifactStore, get_file_name


def create_relaying_store(context: TaskContext, cached_blobs: set[str]) -> ArtifactStore:
    """Return a store that downloads on the host. Each package stays in its cache, and is added to `cached_blobs`."""

    def download(url: str, target: Path, etag: str | None) -> str | None:
        reply = context.call(relay_download, RelayParams(url=url, etag=etag, name=get_file_name(url)))
        if "error" in reply:
            raise DownloadError(f"on the host: {reply['error']}", reply["missing"])
        if "inline" in reply:
            target.write_bytes(zlib.decompress(base64.b64decode(reply["inline"])))
        elif "blob" in reply:
            context.copy_from_cache(reply["blob"], target)
            cached_blobs.add(format_blob_key(reply["blob"]))
        return reply["etag"]

    return ArtifactStore(context.settings, download)
