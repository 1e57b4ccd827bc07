"""conda-forge as both sides of a benchmark see it: its real indexes and packages, from a local copy."""

import threading
import time
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import rattler
from ansible_collections.gpufleet.stack.plugins.module_utils._common.download import DownloadError, download
from ansible_collections.gpufleet.stack.plugins.module_utils._common.files import lock_file
from lab import CACHE
from lab.server import Server


class Mirror(Server):
    """Fetches a file the first time it is asked for. `bits_per_second` is one uplink that all clients share.

    `wheel_index` is served at /pypi. `fill_count` counts the files that it has fetched.
    """

    def __init__(self, address: str = "127.0.0.1") -> None:
        super().__init__(CACHE / "conda-forge", address)
        self.bits_per_second: float | None = None
        self.wheel_index: Path | None = None
        self.fill_count = 0
        self._uplink = threading.Lock()
        self._free_at = 0.0
        mirror = self

        class Handler(self.RequestHandlerClass):
            def send_head(self) -> Any:
                if mirror.wheel_index and self.path.startswith("/pypi/"):
                    self.directory, self.path = mirror.wheel_index, self.path.removeprefix("/pypi")
                else:
                    mirror.fill(unquote(self.path.removeprefix("/")))
                return super().send_head()

            def copyfile(self, source: IO[bytes], outputfile: IO[bytes]) -> None:
                while chunk := source.read(1 << 18):
                    mirror._wait_for_uplink(len(chunk))
                    self.record["bytes"] += len(chunk)
                    outputfile.write(chunk)

        self.RequestHandlerClass = Handler

    def fill(self, name: str) -> None:
        path = self.directory / name
        with lock_file(path.with_name(f"{path.name}.lock")):
            missing = path.with_name(f"{path.name}.missing")
            if not path.exists() and not missing.exists():
                try:
                    download(rattler.Channel("conda-forge").base_url + name, path.with_name(f"{path.name}.part"))
                    path.with_name(f"{path.name}.part").rename(path)
                    self.fill_count += 1
                except DownloadError as error:
                    if error.missing:
                        missing.touch()

    def _wait_for_uplink(self, size: int) -> None:
        if self.bits_per_second:
            with self._uplink:
                self._free_at = max(self._free_at, time.monotonic()) + size * 8 / self.bits_per_second
                done_at = self._free_at
            time.sleep(max(0, done_at - time.monotonic()))
