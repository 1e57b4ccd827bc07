"""Decompress Zstandard with the system's libzstd. The standard library has no decoder before Python 3.14."""

import ctypes
import functools
import io
from typing import IO, Any, Optional, cast

from .files import CHUNK_SIZE


class _Buffer(ctypes.Structure):
    """ZSTD_inBuffer and ZSTD_outBuffer."""

    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t), ("position", ctypes.c_size_t))


@functools.cache
def load_library() -> Optional[ctypes.CDLL]:
    """Return libzstd, or None on a host without it, such as RHEL 7."""
    try:
        library = ctypes.CDLL("libzstd.so.1")
    except OSError:
        return None
    library.ZSTD_createDStream.restype = ctypes.c_void_p
    library.ZSTD_decompressStream.restype = ctypes.c_ssize_t  # an error code is negative
    return library


@functools.cache
def _get_decoder() -> ctypes.c_void_p:
    """A new decoder would fault in a new window, which has up to 128 MiB for a conda package."""
    return ctypes.c_void_p(cast(ctypes.CDLL, load_library()).ZSTD_createDStream())


class ZstdReader(io.RawIOBase):
    """The decompressed content of `source`. It requires `load_library`, and invalidates the previous instance."""

    def __init__(self, source: IO[bytes]) -> None:
        self._source, self._offset = source, 0
        self._library = cast(ctypes.CDLL, load_library())
        self._stream = _get_decoder()
        self._library.ZSTD_initDStream(self._stream)
        self._chunk, self._input = b"", _Buffer()

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def readinto(self, target: Any) -> int:
        output = _Buffer(ctypes.addressof(ctypes.c_char.from_buffer(target)), len(target), 0)
        while not output.position:
            if self._input.position == self._input.size:
                self._chunk = self._source.read(CHUNK_SIZE)
                self._input = _Buffer(ctypes.cast(ctypes.c_char_p(self._chunk), ctypes.c_void_p), len(self._chunk), 0)
            if self._library.ZSTD_decompressStream(self._stream, ctypes.byref(output), ctypes.byref(self._input)) < 0:
                raise ValueError("invalid Zstandard data")
            if not self._chunk:
                break
        self._offset += output.position
        return int(output.position)
