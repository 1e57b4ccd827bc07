"""An installation of R. Its exit status is unreliable, so a package counts as installed only once it loads."""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Optional

from .._common.errors import ConflictError
from .._common.interpreter import Interpreter
from .._common.process import run
from .._environment.activation import run_activated
from .._environment.prefix import Prefix
from .description import parse_version
from .inventory import Inventory, get_dependency_closure, read_conda_owners, read_packages
from .manifest import write_manifest
from .transaction import Transaction

# Selects the libraries, then loads the packages that its arguments name. If one fails, it loads its dependencies too.
# The personal library is used only if no shared one is writable. For conda's R, that holds for any library that a
# user's startup file adds; GPUFLEET_R_LIBS is R_LIBS as it was before R read those files.
_PROBE = r"""
emit <- function(kind, ...) cat(paste0("\n@gpufleet ", kind, " ", ..., "\n"), sep = "")
split_paths <- function(name) normalizePath(strsplit(Sys.getenv(name), ":")[[1]], mustWork = FALSE)
get_writable <- function(paths) paths[file.access(paths, 2) == 0]
load_package <- function(name) tryCatch({ loadNamespace(name); TRUE }, error = function(error) {
  emit("error", name, " ", gsub("[[:space:]]+", " ", conditionMessage(error)))
  FALSE
})

session <- .libPaths()
personal <- split_paths("R_LIBS_USER")
is_conda <- dir.exists(file.path(R.home(), "../../conda-meta"))
shared <- c(split_paths("GPUFLEET_R_LIBS"), if (is_conda) normalizePath(.Library) else setdiff(session, personal))
if (length(get_writable(shared))) .libPaths(shared)
emit("version", format(getRversion()))
emit("home", normalizePath(R.home()))
emit("target", c(get_writable(c(shared, session)), personal)[1])
emit("library", .libPaths())
emit("session", session)

for (name in commandArgs(TRUE)) if (!load_package(name)) {
  installed <- utils::installed.packages(noCache = TRUE)
  lapply(unlist(tools::package_dependencies(name, installed, c("Depends", "Imports"), recursive = TRUE)), load_package)
}
"""


@dataclass(frozen=True)
class InstallSpec:
    name: str
    version: str
    source: Path  # a tarball or a directory
    linked_versions: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Probe:
    r_version: str
    home: Path
    target_library: Path
    libraries: list[Path]  # the search path for managed packages
    personal_libraries: list[Path]  # what the user's sessions search beside those
    load_errors: dict[str, str]

    @property
    def conda_prefix(self) -> Optional[Prefix]:
        prefix = Prefix(self.home.parent.parent)
        return prefix if prefix.meta.is_dir() else None


class R(Interpreter):
    def inspect(self, names: Collection[str], check_mode: bool) -> Inventory:
        """Roll back killed installations, load the packages `names`, and list all packages.

        With `check_mode`, return the inventory that the rollback would give.
        """
        probe = self._probe(names)
        transaction = Transaction(probe.target_library)
        interrupted = _find_interrupted(transaction, probe, names)
        if not interrupted:
            return _build_inventory(probe, names, {})
        if check_mode:
            inventory = _build_inventory(probe, names, interrupted)
            return replace(inventory, load_errors={}, interrupted=sorted(interrupted))
        with transaction.open():
            for name in interrupted:
                transaction.recover_r_lock(name)
            inventory = _build_inventory(self._probe(names), names, {})
        inventory.interrupted = sorted(transaction.rolled_back)
        inventory.warnings += transaction.warnings
        return inventory

    def install(self, specs: Sequence[InstallSpec], names: Collection[str], cache_root: Path) -> Inventory:
        """Install `specs` in order, then load them and the packages `names`. A failure restores replaced packages."""
        probe = self._probe(())
        transaction = Transaction(probe.target_library)
        with transaction.open() as lock:
            previous = read_packages(probe.libraries, {})
            temp_root = _choose_temp_root(Path(tempfile.gettempdir()), transaction.temp_directory, cache_root)
            for index, spec in enumerate(specs):
                transaction.save_previous_version(spec.name)
                _run_installer(probe, spec, temp_root, lock)
                write_manifest(probe.target_library / spec.name, spec.linked_versions)
                if not any(earlier.name in previous for earlier in specs[: index + 1]):
                    transaction.commit()  # additions break nothing, so a later failure need not cost their build
            names = list(dict.fromkeys([*names, *(spec.name for spec in specs)]))
            inventory = _build_inventory(self._probe(names), names, {})
            _verify_installed(inventory, specs)
        inventory.warnings += transaction.warnings
        return inventory

    def _probe(self, names: Collection[str]) -> _Probe:
        env = {"GPUFLEET_PROBE": _PROBE, "GPUFLEET_R_LIBS": os.environ.get("R_LIBS", "")}
        argv = [self.path, "-e", "local(eval(parse(text=Sys.getenv('GPUFLEET_PROBE'))))", *names]
        output = run(argv, env, cwd="/").check(f"{self.executable} does not work", "Repair R, or choose another.")
        values = defaultdict(list)
        for kind, value in re.findall(r"^@gpufleet (\w+) (.*)$", output, re.MULTILINE):
            values[kind].append(value)
        return _Probe(
            r_version=values["version"][0],
            home=Path(values["home"][0]),
            target_library=Path(values["target"][0]),
            libraries=[Path(path) for path in values["library"]],
            personal_libraries=[Path(path) for path in values["session"] if path not in values["library"]],
            load_errors=dict(error.split(" ", 1) for error in values["error"]),
        )


def _find_interrupted(transaction: Transaction, probe: _Probe, names: Collection[str]) -> dict[str, Path]:
    """Return the directory to restore for each package of a killed transaction, or with a lock directory of R's.

    Lock directories of packages that `names` do not require are ignored.
    """
    pending, r_locks = transaction.list_pending(), transaction.list_r_locks()
    if not r_locks:
        return pending
    saved = {name: path if path.exists() else probe.target_library / name for name, path in r_locks.items()} | pending
    packages = read_packages(probe.libraries, {probe.target_library / name: path for name, path in saved.items()})
    required = get_dependency_closure(names, packages)
    return {name: path for name, path in saved.items() if name in required or name in pending}


def _build_inventory(probe: _Probe, names: Collection[str], restored: Mapping[str, Path]) -> Inventory:
    target, prefix = probe.target_library, probe.conda_prefix
    packages = read_packages(probe.libraries, {target / name: path for name, path in restored.items()})
    personal = read_packages(probe.personal_libraries, {})
    warnings = [
        f"{personal[name]} in {personal[name].library}/{name} shadows the managed copy in this user's R sessions."
        for name in sorted(personal.keys() & get_dependency_closure(names, packages))
    ]
    owners = read_conda_owners(prefix) if prefix and target == probe.home / "library" else {}
    return Inventory(probe.r_version, packages, str(target), probe.load_errors, owners, warnings=warnings)


def _choose_temp_root(*candidates: Path) -> Path:
    """R runs a package's `configure` in TMPDIR, and does not support whitespace in that path."""
    for path in candidates:
        if not re.search(r"\s", str(path)) and path.is_dir() and not os.statvfs(path).f_flag & os.ST_NOEXEC:
            return path
    return candidates[0]


def _run_installer(probe: _Probe, spec: InstallSpec, temp_root: Path, lock: int) -> None:
    """Conda's R finds its compilers only when activated. The probe is not, since activation rewrites files of R."""
    argv = [probe.home / "bin/R", "CMD", "INSTALL", f"--library={probe.target_library}", spec.source]
    env = {"R_LIBS": ":".join(map(str, probe.libraries)), "TMPDIR": str(temp_root)}
    if probe.conda_prefix:
        result = run_activated(probe.conda_prefix, argv, env, cwd="/", pass_fds=[lock])
    else:
        result = run(argv, env, cwd="/", pass_fds=[lock])
    result.check(
        f"Cannot install the R package {spec.name} {spec.version} in {probe.target_library}",
        "Fix the error above, such as a missing compiler or library, or pin another version.",
    )


def _verify_installed(inventory: Inventory, specs: Sequence[InstallSpec]) -> None:
    inventory.require_loadable()
    for spec in specs:
        actual = inventory.packages[spec.name]
        if parse_version(actual.version) != parse_version(spec.version):
            raise ConflictError(
                f"R loads {actual}, not {spec.version}",
                f"the copy in {actual.library} shadows the one in {inventory.target_library}",
                "Remove that copy, or run with become.",
            )
