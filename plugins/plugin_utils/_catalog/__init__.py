"""Version knowledge, stored as YAML tables in this directory."""

import functools
from pathlib import Path
from typing import Any

from ansible.module_utils.common.yaml import yaml_load

CATALOG_DIRECTORY = Path(__file__).parent


@functools.cache
def load_table(name: str) -> Any:
    """Return the content of `<name>.yml`, without the user's rows. It is shared, so callers must not modify it."""
    return yaml_load((CATALOG_DIRECTORY / f"{name}.yml").read_bytes())


def preload() -> None:
    """Load every table. Ansible imports an action before it forks, so no worker process parses one again."""
    for path in CATALOG_DIRECTORY.rglob("*.yml"):
        load_table(str(path.relative_to(CATALOG_DIRECTORY).with_suffix("")))
