"""The cases. Each yields rows of (label, measured, goal)."""

from .environment_runs import first_run, first_run_one_host, first_run_slow_uplink, one_more_host, one_package_changed
from .first_runs import long_compile
from .generations import generation_disk, rollback
from .health import fleet_health
from .large_fleet import large_fleet
from .modules import each_module
from .operations import each_playbook
from .project_locks import pixi_project, uv_project
from .relays import relays
from .scaling import large_environment, many_packages, saved_facts
from .unchanged import unchanged_overhead, unchanged_site, unchanged_tasks

# These take the command line's `Options`.
ENVIRONMENT_CASES = (
    one_more_host,
    first_run_one_host,
    first_run,
    first_run_slow_uplink,
    one_package_changed,
    rollback,
    generation_disk,
    uv_project,
    pixi_project,
    relays,
)
CASES = (
    unchanged_tasks,
    unchanged_site,
    unchanged_overhead,
    *ENVIRONMENT_CASES,
    long_compile,
    large_fleet,
    many_packages,
    large_environment,
    saved_facts,
    fleet_health,
    each_playbook,
    each_module,
)
