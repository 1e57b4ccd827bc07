"""Pack the host code that a request needs, for `source_importer` on the host.

Ansible would send all that a module can import, parse it again in each run, and have the host compile each file twice.
"""

import base64
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from importlib.util import resolve_name

from .settings import COLLECTION

_DIRECTORY = COLLECTION / "plugins/module_utils"
_RELATIVE_IMPORT = re.compile(r"\n *from (\.[\w.]*) import (\([^)]*|.*)")


def pack_sources(module_names: Iterable[str]) -> str:
    return base64.b64encode(zlib.compress(json.dumps(read_sources(module_names)).encode(), 3)).decode()


def read_sources(module_names: Iterable[str]) -> dict[str, str]:
    """Return the text of the modules `module_names`, such as `_common.cache`, and of all that they import."""
    sources, pending = {}, list(module_names)
    while pending:
        if (name := pending.pop()) not in sources:
            sources[name] = (_DIRECTORY / f"{name.replace('.', '/')}.py").read_text("utf-8")
            pending += _list_imports(name, sources[name])
    return sources


def _list_imports(module_name: str, source: str) -> Iterator[str]:
    for relative_name, members in _RELATIVE_IMPORT.findall(source):
        name = resolve_name(relative_name, f"root.{module_name.partition('.')[0]}").removeprefix("root.")
        if "." in name:
            yield name
        else:  # a package, whose members are modules
            yield from (f"{name}.{member}" for member in re.findall(r"(?:^|[(,])\s*(\w+)", members.partition("#")[0]))
