"""Solve conda specs for a remote host, changing as few packages as possible."""

import asyncio
import contextlib
from collections.abc import Sequence
from functools import cached_property

from rattler import (
    BuildString,
    ChannelPriority,
    GenericVirtualPackage,
    PackageName,
    SparseRepoData,
    Version,
    solve_with_sparse_repodata,
)
from rattler.exceptions import SolverError

from ...module_utils._common.errors import ConflictError
from ...module_utils._environment.prefix import format_dist
from ...module_utils._environment.schema import CondaRecord
from .._executor import progress
from . import records
from .channels import Channels
from .target import Target

_PRIORITIES = {"strict": "Strict", "flexible": "Flexible", "disabled": "VersionFirst"}


class UnsatisfiableError(ConflictError):
    """No set of conda packages satisfies the specs."""


class Solver:
    def __init__(self, channels: Channels, target: Target, priority: str) -> None:
        self._channels, self._target = channels, target
        self._priority = ChannelPriority[_PRIORITIES[priority]]

    def solve(
        self, specs: Sequence[str], pins: Sequence[str], preferred: Sequence[CondaRecord] = ()
    ) -> list[CondaRecord]:
        """Return the packages for `specs`. One in `preferred` is replaced only if no solution has it and the others."""
        pins = [*pins, *self._target.pins]
        if (closure := records.find_closure(specs, preferred, pins, self._target)) is not None:
            return closure
        for spec in (*specs, *pins):
            name = records.get_spec_name(spec)
            preferred = [record for record in preferred if record["name"] != name or records.matches_spec(spec, record)]
        try:
            return self._run_solver(specs, pins, preferred, pinned=preferred)
        except UnsatisfiableError:
            if not preferred:
                raise
        # A preference is only a hint to the solver, so try to pin each package that it changed, Python first.
        solution = self._run_solver(specs, pins, preferred, pinned=[])
        for record in sorted(_list_changed(preferred, solution), key=lambda record: record["name"] != "python"):
            changed = _list_changed(preferred, solution)
            if record in changed:
                with contextlib.suppress(UnsatisfiableError):
                    pinned = [other for other in preferred if other == record or other not in changed]
                    solution = self._run_solver(specs, pins, preferred, pinned)
        return solution

    @cached_property
    def _indexes(self) -> list[SparseRepoData]:
        return self._channels.load_indexes(self._channels.urls, self._target.subdir)

    @progress.report_stage("solving conda packages")
    def _run_solver(
        self, specs: Sequence[str], pins: Sequence[str], preferred: Sequence[CondaRecord], pinned: Sequence[CondaRecord]
    ) -> list[CondaRecord]:
        coroutine = solve_with_sparse_repodata(
            specs=[records.parse_spec(self._channels.qualify_spec(spec)) for spec in specs],
            sparse_repodata=self._indexes,
            constraints=[records.parse_spec(self._channels.qualify_spec(pin)) for pin in pins],
            locked_packages=list(map(records.to_rattler, preferred)),
            pinned_packages=list(map(records.to_rattler, pinned)),
            virtual_packages=[
                GenericVirtualPackage(PackageName(item["name"]), Version(item["version"]), BuildString(item["build"]))
                for item in self._target.list_virtual_packages()
            ],
            channel_priority=self._priority,
            add_pip_as_python_dependency=self._has_pip,  # as conda does
        )
        try:
            solution = asyncio.run(coroutine)
        except SolverError as error:
            limits = f" The host's GPUs require {', '.join(self._target.pins)}." if self._target.pins else ""
            raise UnsatisfiableError(
                f"No set of packages meets the request on {self._target.label}",
                str(error).removeprefix("Cannot solve the request because of: "),
                "Relax one of the specs or pins above, or add the channel that has the package." + limits,
            ) from error
        progress.report_file_sizes({str(record.url): record.size or 0 for record in solution})
        preferred_by_url = {str(records.to_rattler(record).url): record for record in preferred}
        packages = [preferred_by_url.get(str(record.url)) or records.from_rattler(record) for record in solution]
        return sorted(packages, key=lambda record: record["name"])

    @cached_property
    def _has_pip(self) -> bool:
        return any(index.load_records(PackageName("pip")) for index in self._indexes)


def _list_changed(before: Sequence[CondaRecord], after: Sequence[CondaRecord]) -> list[CondaRecord]:
    dists = {record["name"]: format_dist(record) for record in after}
    return [record for record in before if dists.get(record["name"], format_dist(record)) != format_dist(record)]
