"""An executable that the user named, such as Rscript, python or java."""

import os
import shutil
from pathlib import Path
from typing import Any

from .._environment.prefix import resolve_executable
from .errors import InputError
from .process import ProcessResult, run


class Interpreter:
    def __init__(self, executable: str) -> None:
        self.executable = executable
        self._resolved_path = shutil.which(os.path.expanduser(resolve_executable(executable)))

    @property
    def exists(self) -> bool:
        return self._resolved_path is not None

    @property
    def path(self) -> Path:
        if self._resolved_path is None:
            raise InputError(
                f"Cannot run {self.executable}", "the host has no such executable", "Install it, or give its full path."
            )
        return Path(self._resolved_path).absolute()

    def run(self, *args: Any) -> ProcessResult:
        return run([self.path, *args], cwd="/")  # so that it reads no configuration of the working directory
