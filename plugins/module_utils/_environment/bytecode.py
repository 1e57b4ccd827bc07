"""The bytecode of a Python package is a tree of its own. One host compiles it for all.

It travels as an uncompressed zip file, which the controller compresses as a whole, with Zstandard.
"""

import io
import json
import os
import shutil
import zipfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

from .._common.files import CHUNK_SIZE
from .._common.process import run
from .._common.zstd import ZstdReader
from .manifest import get_bytecode_source
from .stamps import flatten_stamps
from .tree import Tree, TreeWriter

_FILES_PER_PROCESS = 50
_MAX_PROCESS_COUNT = 16
# It runs on the environment's Python, from 2.7 up. As in pip and conda, a file that does not compile has no bytecode.
_COMPILE = """
import json, os, py_compile, sys, zipfile
with zipfile.ZipFile(sys.argv[2], "w", zipfile.ZIP_STORED, True) as archive:
    for key, source, name in json.load(open(sys.argv[1])):
        try:
            py_compile.compile(source, sys.argv[2] + "c", name, True)
        except (py_compile.PyCompileError, ValueError):
            continue
        if sys.version_info < (3,):
            name += "c"
        else:
            name = __import__("importlib.util").util.cache_from_source(name)
        with open(sys.argv[2] + "c", "rb") as stream:
            archive.writestr(key + "/" + name, stream.read())
"""


def compile_trees(python: Path, trees: Mapping[str, Tree], directory: Path) -> dict[str, Path]:
    """Compile the modules of `trees` with `python`. Return a zip file in `directory` for each key of `trees`.

    Return none if `python` fails: it may need a link script or activation, and bytecode only saves time.
    """
    jobs = [(key, f"{tree.path}/{name}", name) for key, tree in trees.items() for name in _list_sources(tree)]
    process_count = min(-(-len(jobs) // _FILES_PER_PROCESS), len(os.sched_getaffinity(0)), _MAX_PROCESS_COUNT)

    def compile_part(index: int) -> int:
        (directory / f"{index}.json").write_text(json.dumps(jobs[index::process_count]))
        argv = [python, "-E", "-S", "-B", "-W", "ignore", "-c", _COMPILE, f"{index}.json", f"{index}.part"]
        return run(argv, {"SOURCE_DATE_EPOCH": None}, cwd=directory).returncode

    def pack(key: str) -> Path:
        with zipfile.ZipFile(directory / f"{key}.zip", "w") as archive:
            for part, name in members.get(key, ()):
                archive.writestr(name.partition("/")[2], part.read(name))
        return directory / f"{key}.zip"

    members: dict[str, list[tuple[zipfile.ZipFile, str]]] = {}
    with ThreadPoolExecutor(max(process_count, 1)) as pool:
        if any(list(pool.map(compile_part, range(process_count)))):
            return {}
    parts = [zipfile.ZipFile(directory / f"{index}.part") for index in range(process_count)]
    for part in parts:
        for name in part.namelist():
            members.setdefault(name.partition("/")[0], []).append((part, name))
    archives = {key: pack(key) for key in trees}
    for part in parts:
        part.close()
    return archives


def extract_bytecode(sources: Tree, archive: Path, writer: TreeWriter) -> None:
    """Extract the members of `archive` that are bytecode of the modules in `sources`."""
    writer.manifest.is_python, names = True, set(_list_sources(sources))
    with archive.open("rb") as file, zipfile.ZipFile(_decompress(file) if archive.suffix == ".zst" else file) as opened:
        for member in opened.infolist():
            if get_bytecode_source(member.filename) in names:
                with opened.open(member) as stream:
                    writer.add_file(member.filename, stream, member.file_size, is_executable=False, mtime=0)


def _decompress(file: IO[bytes]) -> IO[bytes]:
    stream = io.BytesIO()
    shutil.copyfileobj(ZstdReader(file), stream, CHUNK_SIZE)
    return stream


def _list_sources(tree: Tree) -> list[str]:
    """Omit the modules that embed the prefix, and symlinks, which may lead out of the tree."""
    return [
        name
        for name in flatten_stamps(tree.manifest.stamps)
        if name.endswith(".py") and name.startswith("site-packages/")
        if name in tree.manifest.digests and name not in tree.manifest.placeholders
    ]
