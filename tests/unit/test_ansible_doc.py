"""What ansible-doc shows of the collection: named authors, and of its internals only marked names."""

import json
import re

import pytest
import yaml
from lab import ROOT, run_command

INTERNAL_MARKER = "[INTERNAL]"
ROLE_DIRECTORIES = sorted(ROOT.glob("roles/*"))


@pytest.fixture(scope="module")
def plugin_docs():
    """Map the name of each plugin that `ansible-doc --list` shows, of any type, to its documentation."""
    dump = json.loads(run_command("ansible-doc", "--metadata-dump", "gpufleet.stack", cwd=ROOT))["all"]
    return {
        name.removeprefix("gpufleet.stack."): plugin["doc"]
        for plugin_type in dump.keys() - {"keyword", "role"}
        for name, plugin in dump[plugin_type].items()
    }


def list_options(specs):
    for name, spec in specs.items():
        yield name, str(spec["description"])
        yield from list_options(spec.get("suboptions") or spec.get("options") or {})


def list_internal_options(doc):
    options = list_options(doc.get("options") or {})
    return [name for name, description in options if name.startswith("_") or "internal" in description.lower()]


def test_every_public_module_is_listed(plugin_docs):
    assert {"conda_env", "container", *(path.stem for path in ROOT.glob("plugins/modules/*.py"))} <= plugin_docs.keys()


def test_authors_are_known(plugin_docs):
    assert [name for name, doc in plugin_docs.items() if not re.search(r"\(@[\w-]+\)", str(doc.get("author")))] == []


def test_no_option_is_internal(plugin_docs):
    assert {name: options for name, doc in plugin_docs.items() if (options := list_internal_options(doc))} == {}


def test_internal_actions_are_not_listed(plugin_docs):
    sidecar_names = {path.stem for path in ROOT.glob("plugins/modules/*.yml")}
    assert "stack_inspect" in sidecar_names
    assert sidecar_names & plugin_docs.keys() == set()


def test_listed_internal_plugins_are_marked(plugin_docs):
    """A new internal action needs a YAML sidecar file in place of its module, like plugins/modules/stack_apply.yml."""
    for name, doc in plugin_docs.items():
        if name.startswith("_") or "internal" in doc["short_description"].lower():
            assert name.startswith("_"), name
            assert doc["short_description"].startswith(INTERNAL_MARKER), name
            assert not doc.get("options"), name


@pytest.mark.parametrize("directory", ROLE_DIRECTORIES, ids=lambda directory: directory.name)
def test_role_is_documented_or_marked_internal(directory):
    metadata = yaml.safe_load((directory / "meta/main.yml").read_text())
    readme = (directory / "README.md").read_text()
    assert metadata.keys() == {"galaxy_info"}  # `dependencies` and `allow_duplicates` would change how the role runs
    assert readme.startswith(f"# gpufleet.stack.{directory.name}\n")
    if metadata["galaxy_info"]["description"].startswith(INTERNAL_MARKER):
        assert "This role is internal" in readme
        assert not (directory / "meta/argument_specs.yml").exists()
        return
    entry_points = yaml.safe_load((directory / "meta/argument_specs.yml").read_text())["argument_specs"]
    assert metadata["galaxy_info"]["description"] == entry_points["main"]["short_description"]
    assert [name for spec in entry_points.values() for name in list_internal_options(spec)] == []
    assert "```yaml" in readme
    assert f"(../../docs/reference/collection/{directory.name}_role.rst)" in readme
