"""The Python interpreter that a wheel is built for."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Optional

from .._common.process import run
from .._environment.activation import ACTIVATION_ARGV, get_activation_variables
from .._environment.prefix import Prefix
from .toolchain import get_clean_environment

# Runs under the wheel's Python, which may be 2.7.
_PRINT_PROPERTIES = """
import json, platform, sys, sysconfig
print(json.dumps({
    "executable": sys.executable, "prefix": sys.prefix, "path": sys.path[1:], "version": platform.python_version(),
    "abi": "cp%d%d" % sys.version_info[:2] + getattr(sys, "abiflags", "mu" if sys.maxunicode > 65535 else "m"),
    "cc": (sysconfig.get_config_var("CC") or "gcc").split()[0],
}))
"""
_PRINT_ENVIRONMENT = "import json, os; print(json.dumps(dict(os.environ)))"


class Python:
    def __init__(self, properties: Mapping[str, Any]) -> None:
        self.executable = Path(properties["executable"])
        self.prefix = Prefix(Path(properties["prefix"]))
        self.version: str = properties["version"]
        self.abi: str = properties["abi"]
        self.cc: str = properties["cc"]
        self._path = properties["path"]

    @classmethod
    def find(cls, name: str) -> Optional["Python"]:
        result = run([Path(name).expanduser(), "-BEsc", _PRINT_PROPERTIES], timeout=120)
        return None if result.returncode else cls(json.loads(result.stdout.splitlines()[-1]))

    def list_distributions(self) -> list[str]:
        """Return the names of the .dist-info and .egg-info entries on `sys.path`."""
        return sorted(path.name for directory in self._path for path in Path(directory).glob("*.*-info"))

    def get_environment(self) -> dict[str, str]:
        """Return the build's variables. A conda environment is activated, so that its tools and compilers are used."""
        env = dict(get_clean_environment(), PYTHONNOUSERSITE="1")
        env["PATH"] = f"{self.executable.parent}:{env['PATH']}"
        if not self.prefix.meta.is_dir():
            return env
        initial = {**dict.fromkeys(os.environ), **env, **get_activation_variables(self.prefix)}
        result = run([*ACTIVATION_ARGV, sys.executable, "-Bc", _PRINT_ENVIRONMENT], initial)
        activated = json.loads(result.check(f"Cannot activate {self.prefix.path}", "Check its activate.d scripts."))
        return dict(activated, CMAKE_PREFIX_PATH=str(self.prefix.path))
