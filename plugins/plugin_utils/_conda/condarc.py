"""The settings of a base installation, split into those for all users and those that contain credentials."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

import yaml

from ...module_utils._common.secrets import strip_directory_credentials
from ...module_utils._environment.base_config import BaseConfig
from .._ansible.settings import Settings

_HEADER = "# Managed by gpufleet.stack. Keep your own settings in .condarc.\n"
_SECRET_KEY = re.compile(r"password|token|secret", re.IGNORECASE)
# conda expands these from each user's environment, so they are not secret.
_VARIABLE_CREDENTIALS = re.compile(r"(?<=://)([^/:@\s]*:)?\$\{\w+\}@|/t/\$\{\w+\}")


def build_base_config(options: Mapping[str, Any], settings: Settings) -> BaseConfig:
    condarc: dict[str, Any] = {}
    if not settings.catalog.get_table("conda_installers").get(options["distribution"], {}).get("license"):
        condarc["channels"] = ["conda-forge"]
    if options["envs_dir"]:
        condarc["envs_dirs"] = [options["envs_dir"]]
    if alias := settings.mirrors.get("conda"):
        condarc["channel_alias"] = strip_directory_credentials(alias)
    if (mirror := settings.mirrors.get("conda-forge")) and not mirror.startswith("file:"):
        condarc["custom_multichannels"] = {"conda-forge": [strip_directory_credentials(mirror)]}
    condarc |= options["condarc"]
    public = _remove_credentials(condarc)
    private = {key: value for key, value in condarc.items() if public.get(key) != value}
    return {
        "prefix": options["prefix"],
        "condarc": _HEADER + yaml.safe_dump(public),
        "private_condarc": _HEADER + yaml.safe_dump(private) if private else None,
        "micromamba": options["distribution"] == "micromamba",
        "shell_init": options["shell_init"],
        "activate": options["activate"] and shlex.quote(options["activate"]),
    }


def _remove_credentials(value: Any) -> Any:
    if isinstance(value, dict):
        secret_keys = {key for key, item in value.items() if isinstance(item, str) and _SECRET_KEY.search(key)}
        return {key: _remove_credentials(item) for key, item in value.items() if key not in secret_keys}
    if isinstance(value, list):
        # A channel that answers 401 fails every install, so it is omitted. An empty list would mean `defaults`.
        stripped_items = list(map(_remove_credentials, value))
        return [item for item, stripped in zip(value, stripped_items) if item == stripped] or stripped_items
    if not isinstance(value, str):
        return value
    literal = _VARIABLE_CREDENTIALS.sub("", value).rstrip("/")
    stripped = strip_directory_credentials(literal)
    return value if stripped == literal else stripped
