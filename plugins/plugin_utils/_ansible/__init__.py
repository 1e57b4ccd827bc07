"""The only package that uses Ansible's internals.

Importing it makes this collection's code use `__pycache__`. Ansible's loader compiles each file of a collection in each
process, which takes longer than most tasks' work.
"""

import os
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

_PACKAGES = tuple(f"{__name__.rsplit('.', 2)[0]}.{name}." for name in ("plugin_utils", "module_utils"))


def _enable_bytecode_cache(loader_class: Any) -> None:
    compile_source = loader_class.get_code

    def get_code(loader: Any, name: str) -> CodeType | None:
        if name.startswith(_PACKAGES) and os.path.isfile(path := loader.get_filename(name)):
            return SourceFileLoader(name, path).get_code(name)
        return compile_source(loader, name)

    loader_class.get_code = get_code


if __spec__ and not isinstance(__spec__.loader, SourceFileLoader):
    _enable_bytecode_cache(type(__spec__.loader))
