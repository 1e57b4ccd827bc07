"""Load cuDNN or NCCL and compare its version; with a GPU, also start it there.

Arguments: cudnn or nccl; a version or `any`; gpu or cpu; then directories to try before the system's own.
A relative directory is in the environment that runs the script.
"""

import ctypes
import json
import sys
from pathlib import Path
from typing import Any, List, Optional, Tuple

Version = Tuple[int, int, int]


def call_function(library: ctypes.CDLL, function: str, *arguments: Any) -> None:
    status = getattr(library, function)(*arguments)
    if status:
        sys.exit(f"{function} failed with status {status}")


def load_library(name: str, major: str, directories: List[Path]) -> ctypes.CDLL:
    def find_file(pattern: str) -> Optional[Path]:
        return next((path for directory in directories for path in sorted(directory.glob(pattern), reverse=True)), None)

    soname = f"lib{name}.so.{major}"
    try:
        runtime = find_file("libcudart.so.*")
        if runtime:  # old builds of NCCL link to it, and expect the loader to know where it is
            ctypes.CDLL(str(runtime))
        return ctypes.CDLL(str(find_file(soname) or soname))
    except OSError as error:
        sys.exit(f"{soname} does not load: {error}")


def probe_cudnn(library: ctypes.CDLL, on_gpu: bool) -> Optional[Version]:
    if on_gpu:
        handle = ctypes.c_void_p()
        call_function(library, "cudnnCreate", ctypes.byref(handle))
        call_function(library, "cudnnDestroy", handle)
    return decode_version(library.cudnnGetVersion())


def probe_nccl(library: ctypes.CDLL, on_gpu: bool) -> Optional[Version]:
    if on_gpu:
        communicator = ctypes.c_void_p()
        call_function(library, "ncclCommInitAll", ctypes.byref(communicator), 1, None)
        call_function(library, "ncclCommDestroy", communicator)
    if not hasattr(library, "ncclGetVersion"):  # it came with 2.3
        return None
    code = ctypes.c_int()
    call_function(library, "ncclGetVersion", ctypes.byref(code))
    return decode_version(code.value)


def decode_version(code: int) -> Version:
    """Split a version `code`, in which the minor version has one digit in old releases and two in new ones."""
    major, rest = divmod(code, 10000 if code >= 10000 else 1000)
    return major, rest // 100, rest % 100


def main(name: str, expected: str, device: str, *directories: str) -> None:
    label, probe = {"cudnn": ("cuDNN", probe_cudnn), "nccl": ("NCCL", probe_nccl)}[name]
    series = [] if expected == "any" else expected.split(".")[:3]
    paths = [Path(sys.prefix, directory) for directory in directories]
    library = load_library(name, series[0] if series else "[0-9]", paths)
    numbers = [str(number) for number in probe(library, device == "gpu") or ()]
    version = ".".join(numbers) or None
    actual = f"{label} {version or 'older than 2.3'}"
    if not (numbers[: len(series)] == series if numbers else list(map(int, series)) < [2, 3]):
        sys.exit(f"{actual} was loaded, but the plan has {expected}")
    print(
        json.dumps({"summary": f"{actual} {'started on a GPU' if device == 'gpu' else 'loaded'}", "version": version})
    )


main(*sys.argv[1:])
