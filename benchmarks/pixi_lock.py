"""The manifest and lock from which the baseline `pixi` installs. Creating them is not timed."""

import json
import os
import re
from pathlib import Path

from environments import Environment
from lab import run_command
from lab.tools import get_tool_prefix
from mirror import Mirror


def get_tools() -> Path:
    return get_tool_prefix("pixi", "uv")


def create_pixi_lock(directory: Path, environment: Environment, variant: int, mirror: Mirror) -> None:
    """Write pixi.toml and pixi.lock to `directory`/`variant`, and fill `mirror` with the lock's packages."""
    project = directory / str(variant)
    project.mkdir(parents=True)
    (project / "mapping.json").write_text(json.dumps({"six": "six"}))  # in place of prefix.dev's conda-to-PyPI names
    lines = ["[workspace]", f'channels = ["{mirror.url}"]', 'platforms = ["linux-64"]']
    lines += [f'conda-pypi-map = {{"{mirror.url}" = "mapping.json"}}']
    lines += ["[pypi-options]", f'index-url = "{mirror.url}/pypi"', "[system-requirements]", 'libc = "2.36"']
    lines += [f'cuda = "{environment.cuda}"'] if environment.cuda else []
    lines += ["[pypi-dependencies]", *(f'{name} = "*"' for name in environment.pip), "[dependencies]"]
    specs = environment.list_specs(variant)
    if any(spec.startswith("python=") for spec in specs):  # conda, micromamba and the collection add pip to Python
        specs = list(dict.fromkeys([*specs, "pip"]))
    for spec in specs:
        name, version, build = [*spec.split("="), "", ""][:3]
        lines.append(f'{name} = {{version = "{version + ".*" if version else "*"}", build = "{build or "*"}"}}')
    (project / "pixi.toml").write_text("\n".join(lines))
    env = os.environ | {"PIXI_CACHE_DIR": str(directory / "cache"), "no_proxy": mirror.server_address[0]}
    run_command(get_tools() / "bin/pixi", "lock", "--no-install", cwd=project, env=env)
    for name in set(re.findall(rf"conda: {mirror.url}/(\S+)", (project / "pixi.lock").read_text())):
        mirror.fill(name)
