"""The host function that removes the H2O service. It runs as root."""

import re
import shlex
from pathlib import Path
from typing import Optional, cast

from .._common.changes import read_exact_text
from .._common.protocol import ModuleCall, Result
from .._common.systemd import get_unit_state, systemctl
from .._environment.prefix import Prefix
from .._environment.snapshot import remove_empty_directories
from .._h2o.layout import CLIENT, DATA, MANIFEST, SERVER, SERVICE, UNIT
from .._h2o.managed_files import sync_files
from .._h2o.node import NodeRecord
from .records import is_created_environment
from .remover import Remover, require_idle


def has_service() -> bool:
    """Release 0.1.0 wrote no manifest."""
    return MANIFEST.exists() or read_exact_text(UNIT).startswith("# Written by gpufleet.stack")


def remove_service(call: ModuleCall[None]) -> Result:
    """The unit names the jar and Java, so it is deleted after them. The service's account and data stay."""
    remover, unit, jar = Remover(call), get_unit_state(SERVICE), _find_jar()
    java_prefixes = map(Prefix, sorted(jar.parents[1].glob("java-*"))) if jar else ()
    environments = [prefix for prefix in java_prefixes if prefix.meta.is_dir() and is_created_environment(prefix)]
    jars = [jar] if jar else []
    require_idle([*jars, *(item.path for item in environments)], assumes_idle=True, excluded_pid=int(unit["MainPID"]))

    remover.changes.record(f"service {SERVICE}", unit["ActiveState"], None)
    if not call.check_mode and unit["LoadState"] != "not-found":
        systemctl("disable", "--now", SERVICE)
    for prefix in environments:
        remover.remove_environment(prefix)
    remover.remove_paths(jars)
    sync_files({}, cast(NodeRecord, {}), remover.changes)
    remover.removed += [UNIT, MANIFEST]
    if not call.check_mode:
        MANIFEST.unlink()
        remove_empty_directories(
            MANIFEST.parent.parent, [str(path.relative_to(path.parents[1])) for path in (SERVER, CLIENT)]
        )
        systemctl("daemon-reload")
    if jar:
        remover.clean_up_directory(jar.parents[1])
    if DATA.exists():
        remover.preserved[DATA] = "it has the service's data and logs. The service's account stays too."
    return remover.build_result()


def _find_jar() -> Optional[Path]:
    """Return the unit's jar, if it has the path DEST/VERSION/h2o.jar that h2o_install gives it."""
    command = re.search(r"^ExecStart=(.*)", read_exact_text(UNIT), re.MULTILINE)
    arguments = shlex.split(command[1]) if command else []
    return next((Path(item) for item in arguments if re.fullmatch(r"/.+/[\d.]+/h2o\.jar", item)), None)
