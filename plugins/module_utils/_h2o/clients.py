"""H2O's R and Python clients on a host. A client's version is the one that its interpreter loads."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Optional, Union

from .._common.cache import Cache
from .._common.interpreter import Interpreter
from .._environment.prefix import Prefix
from .._r.installation import InstallSpec, R

_PYTHON_PROBE = "import h2o, site; print(h2o.__version__.strip()); print(h2o.__path__[0]); print(site.USER_SITE)"


class ClientState(NamedTuple):
    version: Optional[str]
    jar: Optional[Path] = None  # where the client expects the jar to start
    error: str = ""
    conda_owner: Optional[str] = None
    recovered: bool = False  # whether a killed installation was rolled back
    warnings: Sequence[str] = ()


class RClient(R):
    def load(self, check_mode: bool = False) -> ClientState:
        inventory = self.inspect(["h2o"], check_mode)
        package, error = inventory.packages.get("h2o"), inventory.load_errors.get("h2o", "")
        owner, recovered = inventory.conda_owners.get("h2o"), bool(inventory.interrupted)
        if error or not package:
            return ClientState(None, None, error, owner, recovered, inventory.warnings)
        jar = Path(package.library, "h2o/java/h2o.jar")
        return ClientState(package.version, jar, "", owner, recovered, inventory.warnings)

    def install_archive(self, archive: Path, version: str, jar: Path, cache: Cache) -> list[str]:
        """Install the client in `archive`, and return warnings."""
        with cache.create_temp_directory("h2o") as temp_directory:
            source = temp_directory / "h2o"
            shutil.unpack_archive(str(archive), str(source), "tar")
            if not (source / "Meta").exists():  # not built yet, and its build would download a jar
                replace_symlink(source / "inst/java/h2o.jar", jar)
            return self.install([InstallSpec("h2o", version, source)], [], cache.root).warnings


class PythonClient(Interpreter):
    """A conda environment's Python runs isolated, since pip would otherwise uninstall the user's own copy."""

    def load(self, check_mode: bool = False) -> ClientState:
        owner = next((entry for entry in self._prefix.list_dists() if entry.startswith("h2o-py-")), None)
        probe = self.run(*self._isolation_flags, "-B", "-c", _PYTHON_PROBE)
        if probe.returncode:
            return ClientState(None, error=probe.get_output_tail(1), conda_owner=owner)
        version, directory, user_site = probe.stdout.splitlines()[-3:]
        is_shadowed = self._isolation_flags and Path(user_site, "h2o").exists()
        warnings = [f"{user_site}/h2o shadows the managed copy in this user's Python sessions."] if is_shadowed else []
        return ClientState(version, Path(directory) / "backend/bin/h2o.jar", conda_owner=owner, warnings=warnings)

    def install_archive(self, archive: Path, version: str, jar: Path, cache: Cache) -> list[str]:
        options = ["--no-index", "--no-deps", "--force-reinstall", "--no-cache-dir", "--disable-pip-version-check"]
        self.run(*self._isolation_flags, "-m", "pip", "install", *options, archive).check(
            f"Cannot install H2O's client for {self.executable}",
            "Use a Python that has pip and that the user may change.",
        )
        return []

    @property
    def _prefix(self) -> Prefix:
        return Prefix(self.path.parent.parent)

    @property
    def _isolation_flags(self) -> list[str]:
        return ["-E", "-s"] if os.access(self._prefix.meta, os.W_OK) else []


CLIENTS: dict[str, type[Union[RClient, PythonClient]]] = {"r": RClient, "python": PythonClient}


def replace_symlink(path: Path, target: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)
