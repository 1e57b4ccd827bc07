"""Remove the secrets from data that leaves the controller in a label, an artifact or a report."""

from collections.abc import Mapping
from typing import Any

from ...module_utils._common.secrets import VARIABLE_KEYS, strip_credentials


def remove_secrets(value: Any) -> Any:
    """Return the JSON data `value` without the credentials in URLs and the values of environment variables."""
    if isinstance(value, Mapping):
        return {
            name: _mask_values(item) if name in VARIABLE_KEYS else remove_secrets(item) for name, item in value.items()
        }
    if isinstance(value, list):
        return [remove_secrets(item) for item in value]
    return strip_credentials(value) if isinstance(value, str) else value


def _mask_values(variables: Any) -> Any:
    return dict.fromkeys(variables, "...") if isinstance(variables, Mapping) else variables
