"""Import the host code that came with a request. `plugin_utils/_ansible/host_code.py` packs it."""

import base64
import json
import sys
import zlib
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Optional

PACKAGE = __name__.rsplit(".", 2)[0]


class SourceImporter:
    """A finder and loader for `sources`, which has the text of each module by its name relative to PACKAGE."""

    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = {f"{PACKAGE}.{name}": text for name, text in sources.items()}
        self._packages = {name.rpartition(".")[0] for name in self._sources}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Optional[ModuleSpec]:
        if name in self._packages:
            return ModuleSpec(name, None, is_package=True)
        return ModuleSpec(name, self) if name in self._sources else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = f"{module.__name__.replace('.', '/')}.py"
        exec(compile(self._sources[module.__name__], path, "exec", dont_inherit=True), vars(module))

    def get_source(self, name: str) -> str:
        """Tracebacks use this."""
        return self._sources[name]


def install_importer(packed_sources: str) -> None:
    sys.meta_path.append(SourceImporter(json.loads(zlib.decompress(base64.b64decode(packed_sources)))))
