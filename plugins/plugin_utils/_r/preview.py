"""The R packages as plan.yml shows them. The saved state has no R libraries, so dependencies are not resolved."""

import re
from collections.abc import Mapping
from typing import Any

from ...module_utils._r.description import Requirement
from .._ansible.context import TaskContext
from .._executor.preview import Preview
from .._lock.rejections import FleetLockError
from .cran import Cran
from .resolver import BARE_R

# The name of the R package in the spec of a conda, Debian or EPEL package.
_PROVIDER_SPEC = re.compile(r"(?:.*::)?(?:r-cran|r-bioc|r|bioconductor)-([a-z0-9.]+)")


def preview_packages(context: TaskContext, pins: Mapping[str, str | None]) -> Preview:
    """Raise InputError for a name or a pinned version that the mirror lacks."""
    cran, provided_names = Cran(context.store), _list_provided_names(context.task_vars["stack_plan"])
    notes = []
    for name, pin in pins.items():
        if name in BARE_R.packages or name.lower() in provided_names:
            continue
        try:
            requirement = Requirement(name)
            package = cran.fetch_package(name, pin) if pin else cran.choose_package(requirement, "", context.fleet_lock)
            notes.append(f"install the R package {name} {package.version} if it is missing")
        except FleetLockError:  # stack_lock_file omits a package that the hosts had already
            notes.append(f"the R package {name} is not in stack_lock_file, so the host must have it already")
    return Preview(notes=notes)


def _list_provided_names(document: Mapping[str, Any]) -> set[str]:
    """Return, in lowercase, the R packages that the plan installs as conda or OS packages."""
    specs = [spec for environment in document["envs"] for spec in environment.get("packages") or ()]
    specs += document["r"]["os_packages"]
    return {match[1] for spec in specs if (match := _PROVIDER_SPEC.match(str(spec).lower()))}
