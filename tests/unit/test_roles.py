"""Each role's defaults and its argument specs agree."""

import pytest
import yaml
from lab import ROOT


def read_yaml(path):
    return (yaml.safe_load(path.read_text()) if path.exists() else None) or {}


@pytest.mark.parametrize(
    "role", sorted(path.parents[1] for path in ROOT.glob("roles/*/meta/argument_specs.yml")), ids=lambda role: role.name
)
def test_defaults_agree_with_argument_specs(role):
    """A default that is a template may be described in words. Any other must be repeated exactly."""
    defaults = read_yaml(role / "defaults/main.yml")
    options = read_yaml(role / "meta/argument_specs.yml")["argument_specs"]["main"].get("options", {})

    assert defaults.keys() <= options.keys()
    for name, option in options.items():
        if defaults and ("default" in option or "{{" not in str(defaults.get(name))):
            assert option.get("default") == defaults.get(name), name
