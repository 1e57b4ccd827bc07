"""Download for the controller from a channel that only this host can reach."""

import base64
import tempfile
import zlib
from pathlib import Path
from typing import Optional, TypedDict

from .._common.download import DownloadError, download
from .._common.protocol import ModuleCall, Result


class RelayParams(TypedDict):
    url: str
    etag: Optional[str]
    name: str


def relay_download(call: ModuleCall[RelayParams]) -> Result:
    """Put a package into the cache and return its `blob`. Return an index, or any file in check mode, `inline`."""
    with tempfile.TemporaryDirectory() as temp_directory:
        target = Path(temp_directory) / call.params["name"]
        try:
            etag = download(call.params["url"], target, call.params["etag"])
        except DownloadError as error:
            return {"error": str(error), "missing": error.missing}
        if etag is None:
            return {"etag": None}
        if call.check_mode or target.name.startswith("repodata"):
            return {"etag": etag, "inline": base64.b64encode(zlib.compress(target.read_bytes(), 1)).decode()}
        return {"etag": etag, "blob": call.cache.add(target)}
