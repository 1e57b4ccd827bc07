"""The catalog's files are sound, and what CONTRIBUTING.md calls a change of data needs no code."""

import shutil

import pytest
import yaml
from ansible.utils.vars import merge_hash
from ansible_collections.gpufleet.stack.plugins.module_utils._common.versions import parse_version
from ansible_collections.gpufleet.stack.plugins.plugin_utils import _catalog as catalog
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._catalog import catalog as catalog_module
from ansible_collections.gpufleet.stack.plugins.plugin_utils._catalog import load_table
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.distribution import Installer
from ansible_collections.gpufleet.stack.plugins.plugin_utils._layers import KEYS
from ansible_collections.gpufleet.stack.plugins.plugin_utils._nvidia.options import parse_plan_section
from ansible_collections.gpufleet.stack.plugins.plugin_utils._nvidia.repositories import Repositories
from ansible_collections.gpufleet.stack.plugins.plugin_utils._nvidia.spec_builder import SpecBuilder
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planner.planner import build_plan, profiles
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planner.stack.extensions import (
    TABLES,
    validate_extensions,
)
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore
from lab.facts import create_facts

H100 = create_facts("ubuntu2404", gpus=["H100"])


@pytest.fixture
def extend_table(tmp_path, monkeypatch):
    """Return a function that merges rows into a table of a copy of the catalog."""
    directory = shutil.copytree(catalog.CATALOG_DIRECTORY, tmp_path / "catalog")
    for module in (catalog, catalog_module):
        monkeypatch.setattr(module, "CATALOG_DIRECTORY", directory)

    def merge_rows(name, rows):
        path = directory / f"{name}.yml"
        path.write_text(yaml.safe_dump(merge_hash(load_table(name) if path.exists() else {}, rows)))
        load_table.cache_clear()

    yield merge_rows
    load_table.cache_clear()


@pytest.mark.parametrize("name", sorted(TABLES))
def test_builtin_rows_are_valid(name):
    validate_extensions(catalog_module.Catalog({name: load_table(name)}))
    assert all(isinstance(version, str) for version in load_table(name)), "quote the version"


@pytest.mark.parametrize("cuda", load_table("cuda"))
def test_cuda_has_tested_dependencies(cuda):
    facts = create_facts("anything1", gpus=["H100"])
    facts["devices"][0]["pci_id"] = "7777"  # which limits nothing
    notes = build_plan({"cuda": cuda, "cudnn": "auto"}, facts)["untested"]
    assert not [note for note in notes if "tested with" in note]


@pytest.mark.parametrize("path", sorted(catalog.CATALOG_DIRECTORY.glob("profiles/*.yml")), ids=lambda path: path.stem)
def test_profile_resolves(path):
    assert profiles.resolve_options(path.stem, {}, KEYS, catalog_module.Catalog())["description"]


def test_new_cuda_needs_no_code(extend_table, tmp_path):
    major, branch = (max(map(parse_version, load_table(name)))[0] + 1 for name in ("cuda", "drivers"))
    cuda, pytorch = f"{major}.0", max(load_table("pytorch"), key=parse_version)
    extend_table("cuda", {cuda: {"gcc": "..99", "driver": f"{branch}.."}})
    extend_table("drivers", {str(branch): {}})
    extend_table("gpus", {"7.5": {"cuda": f"9.0..{major - 1}"}})
    extend_table("cudnn", {"9": {"cuda": f"11..{major}"}})
    extend_table("pytorch", {pytorch: {"prebuilt": {"cuda": cuda, "tested": {"cuda": cuda}}}})

    assert f"cuda-version={cuda}" in build_plan({"profile": "pytorch"}, H100)["envs"][0]["packages"]
    assert build_plan({"cuda": "auto"}, create_facts("ubuntu2404", gpus=["T4"]))["versions"]["cuda"] != cuda
    plan = build_plan({"cuda": "auto", "cudnn": "9"}, H100)
    assert (plan["versions"]["cuda"], plan["untested"]) == (cuda, [])

    catalog = catalog_module.Catalog()
    repositories = Repositories(H100, catalog, ArtifactStore(Settings.read({"stack_store": tmp_path}.get)))
    spec = SpecBuilder(parse_plan_section(plan["nvidia"]), repositories, catalog, {}).build()
    assert f"nvidia-open-{branch}" in spec["driver"]["packages"][0]
    assert f"cuda-toolkit-{major}-0" in spec["cuda"]["packages"]
    assert f"libcudnn9-cuda-{major}" in spec["cudnn"]["packages"]


def test_new_profile_needs_no_code(extend_table):
    extend_table("profiles/invented", {"description": "For vision", "extends": "pytorch", "packages": ["torchvision"]})
    plan = build_plan({"profile": "invented"}, H100)
    assert "torchvision" in plan["envs"][0]["packages"]
    assert {"gpu", "pytorch"} <= {check["name"] for check in plan["checks"]}


def test_custom_installer_and_upstream_are_used(tmp_path):
    def locate_installer(extensions, **variables):
        settings = Settings.read({"stack_store": tmp_path, "stack_catalogue": extensions, **variables}.get)
        return Installer("miniforge", "x86_64", None, None, None).resolve_source(settings, ArtifactStore(settings))

    row = {"sha256": {"x86_64": {"99.1": "a" * 64}}}
    extensions = {"conda_installers": {"miniforge": row}, "upstreams": {"miniforge": "https://a.example.org"}}
    path = "99.1/Miniforge3-99.1-Linux-x86_64.sh"
    assert locate_installer(extensions) == (f"https://a.example.org/{path}", "a" * 64, "99.1")

    extensions = {"conda_installers": {"miniforge": row | {"upstream": "new"}}, "upstreams": {"new": "https://b.test"}}
    assert locate_installer(extensions)[0] == f"https://b.test/{path}"
    assert locate_installer(extensions, stack_mirrors={"new": "https://c.test"})[0] == f"https://c.test/{path}"
