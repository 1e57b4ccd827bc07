"""tools/variable_index.py lists every variable that the code reads, with the code's default."""

import re
import runpy
from pathlib import Path

import pytest
import yaml
from ansible_collections.gpufleet.stack.plugins.module_utils._common.http_auth import CA_FILE_VARIABLES
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from lab import ROOT, interface

YAML_PATTERNS = ("playbooks/**/*.yml", "roles/*/tasks/**/*.yml", "roles/*/defaults/*.yml", "roles/*/vars/*.yml")
# Those of git and ansible-runner, which the code passes on or detects, and an alias of http_proxy.
FOREIGN_ENVIRONMENT_VARIABLES = re.compile(r"(GIT|AWX|ANSIBLE)_\w+|HTTP_PROXY|PATH")


def read_files(*patterns):
    return "\n".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))


@pytest.fixture
def generator(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return runpy.run_module("tools.variable_index")


@pytest.fixture
def indexed_names(generator):
    return set(re.findall(r"^\| \[`(\w+)`\]", generator["build_index"](), re.MULTILINE))


@pytest.fixture
def defaults(generator):
    return {
        name: spec.get("default") for specs in generator["load_sections"]().values() for name, spec in specs.items()
    }


def test_index_has_variables_that_python_reads(indexed_names):
    code = read_files("plugins/plugin_utils/**/*.py", "plugins/action/*.py", "plugins/lookup/*.py")
    names = {*re.findall(r'"(stack_\w*[a-z])"', code), *re.findall(r'\bget_variable\("(?!_|ansible_)(\w+_\w+)"', code)}
    assert "stack_lock_file" in names
    # stack_env belongs to other software, and Ansible sets the inventory's and the play's variables.
    names -= {*interface.PLUGINS, "stack_env", "stack_host"}
    assert {name for name in names - indexed_names if not name.startswith(("inventory_", "playbook_"))} == set()


def test_index_has_variables_that_tasks_read(indexed_names):
    names = set(re.findall(r"(?<![\w.])stack_\w+", read_files(*YAML_PATTERNS))) - interface.PLUGINS
    names.update(*(yaml.safe_load(path.read_text()) for path in ROOT.glob("roles/*/defaults/main.yml")))
    assert {"stack_canaries", "bundle_path"} <= names
    assert {name for name in names - indexed_names if not name.startswith("_")} == set()


def test_index_has_environment_variables(indexed_names):
    names = {
        *re.findall(r'environ(?:\.get\(|\[)"(\w+)"', read_files("plugins/plugin_utils/**/*.py")),
        *CA_FILE_VARIABLES,
    }
    assert "GPUFLEET_STORE" in names
    assert {name for name in names - indexed_names if not FOREIGN_ENVIRONMENT_VARIABLES.fullmatch(name)} == set()


def test_defaults_match_tasks(defaults):
    pairs = re.findall(r"\b(stack_\w+) \| default\(('[^']+'|\d+|true|false)\)", read_files(*YAML_PATTERNS))
    # Only the role `bundle` has a default for stack_bundle, which the index shows as that of bundle_path.
    expected = {name: yaml.safe_load(value) for name, value in pairs if name != "stack_bundle"}
    assert expected["stack_batch"] == "25%"
    assert {name: defaults[name] for name in expected} == expected


def test_defaults_match_settings(defaults, monkeypatch):
    monkeypatch.delenv("GPUFLEET_STORE", raising=False)
    settings = Settings.read({}.get)
    assert Path(defaults["stack_store"]).expanduser() == settings.store
    assert (defaults["stack_cache_dir"], defaults["stack_offline"]) == (settings.cache_dir, settings.offline)


def test_undescribed_profile_key_fails(generator, monkeypatch):
    monkeypatch.setitem(generator["KEYS"], "new_key", None)
    with pytest.raises(SystemExit, match=r"Add \['stack_new_key'\]"):
        generator["build_index"]()
