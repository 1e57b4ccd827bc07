"""The package lists and SBOMs of real environments, without a playbook."""

import hashlib
import json
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.changes import Changes
from ansible_collections.gpufleet.stack.plugins.module_utils._state import host_state
from ansible_collections.gpufleet.stack.plugins.module_utils._state.history import History
from ansible_collections.gpufleet.stack.plugins.plugin_utils._catalog.catalog import Catalog
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.operation import PlannedEnv
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planner.planner import build_plan
from ansible_collections.gpufleet.stack.plugins.plugin_utils._report import package_lists, sbom
from ansible_collections.gpufleet.stack.plugins.plugin_utils._report.fleet import SCHEMA, build_report
from ansible_collections.gpufleet.stack.plugins.plugin_utils._report.host import build_entry
from ansible_collections.gpufleet.stack.plugins.plugin_utils._report.page import render_page
from ansible_collections.gpufleet.stack.plugins.plugin_utils._report.sbom_files import (
    build_sbom_loaders,
    get_sbom_path,
    write_sboms,
)
from cyclonedx.model.bom import Bom
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from lab.conda import create_wheel
from lab.environment import LocalEnvironment, get_python_channel
from lab.facts import create_facts
from lab.local_context import create_operation
from lab.saved_fleet import build_package, build_state
from lab.server import Server

PASSWORD = "correct-horse-battery"


def read_state(prefix, prefixes=None):
    params = {"root": str(prefix.parent), "prefixes": [str(prefix)] if prefixes is None else prefixes}
    return host_state.read_host_state(SimpleNamespace(params=params | {"driver_reboot": None, "health": None}))


def format_valid_sbom(prefix):
    packages = read_state(prefix)["packages"][str(prefix)]
    text = sbom.format_sbom({"prefix": str(prefix), "packages": packages, "has_details": True})
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    assert Bom.from_json(json.loads(text)).validate()  # every dependency names a component
    return text


def write_record(prefix, dist, **record):
    (prefix / "conda-meta").mkdir(parents=True, exist_ok=True)
    (prefix / f"conda-meta/{dist}.json").write_text(json.dumps(record))


def write_distribution(prefix, name, headers=""):
    directory = prefix / f"lib/python3.12/site-packages/{name}.dist-info"
    directory.mkdir(parents=True)
    (directory / "METADATA").write_text(headers)
    return str((directory / "METADATA").relative_to(prefix))


def test_sbom_describes_installed_files(tmp_path, monkeypatch):
    env = LocalEnvironment(tmp_path, get_python_channel())
    env.channel.add("pip", "1", ["python"])
    wheel = create_wheel(tmp_path / "simple", "helper", "1.0+cu128", requires=["base"])
    for path in (wheel, create_wheel(tmp_path / "simple", "base", "2")):
        path.with_name("index.html").write_text(f'<a href="{path.name}">{path.name}</a>')
    with Server(tmp_path / "channel") as server:
        env.variables["stack_mirrors"]["conda-forge"] = server.url.replace("//", f"//ops:{PASSWORD}@")
        env.apply("python", "app=1", pip=["helper"], operation=PlannedEnv)
        write_distribution(env.prefix, "By_Hand-9.5", "License-Expression: MIT OR Apache-2.0\nRequires-Dist: Base\n")
        write_record(env.prefix, "manual-1-0", name="manual", version="1", build="0")
        env.apply("python", "app=2", pip=["helper"], operation=PlannedEnv)  # a new generation, with the additions

    text = format_valid_sbom(env.prefix)
    assert not any(part in text for part in (PASSWORD, "127.0.0.1", "file:"))
    document = json.loads(text)
    components = {component["name"]: component for component in document["components"]}
    [archive] = (tmp_path / "channel").glob("*/app-2.0-*")
    archive_type = "conda" if archive.suffix == ".conda" else "tar.bz2"
    qualifiers = f"build=0&channel=conda-forge&subdir={archive.parent.name}&type={archive_type}"
    assert components["app"]["purl"] == f"pkg:conda/app@2.0?{qualifiers}"
    assert components["helper"]["purl"] == "pkg:pypi/helper@1.0%2Bcu128"
    for name, path in (("app", archive), ("helper", wheel)):
        assert {"alg": "SHA-256", "content": hashlib.sha256(path.read_bytes()).hexdigest()} in components[name][
            "hashes"
        ]
    assert "hashes" not in components["by-hand"]
    assert components["by-hand"]["licenses"] == [{"expression": "MIT OR Apache-2.0"}]
    assert [name for name in components if "properties" in components[name]] == ["by-hand", "manual"]
    graph = {item["ref"]: item["dependsOn"] for item in document["dependencies"]}
    for name, required in (("app", "lib"), ("helper", "base"), ("by-hand", "base")):
        assert graph[components[name]["bom-ref"]] == [components[required]["bom-ref"]]

    read_counts, read_bytes = Counter(), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read_counts.update([path.name]) or read_bytes(path))
    assert format_valid_sbom(env.prefix) == text
    assert {read_counts[path.name] for path in env.prefix.glob("conda-meta/*.json")} == {1}


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (
            f"https://ops:{PASSWORD}@mirror.example.org/conda/conda-forge/noarch/a.conda",
            "&channel=conda-forge&type=conda",
        ),
        (f"https://example.org/t/{PASSWORD}/team/linux-64/a.tar.bz2?key={PASSWORD}", "&channel=team&type=tar.bz2"),
        (f"https://example.org/t/{PASSWORD}/linux-64/a.conda", "&type=conda"),
        ("https://example.org/nvidia/label/cuda-12/linux-64/a.conda", "&channel=nvidia%2Flabel%2Fcuda-12&type=conda"),
        ("https://example.org/pkgs/main/linux-64/a.conda", "&channel=main&type=conda"),
        ("file:///srv/local/linux-64/a.conda", "&channel=local&type=conda"),
        (None, ""),
    ],
)
def test_purl_has_no_server(tmp_path, url, expected):
    write_record(tmp_path, "a-1-0", url=url, sha256="", md5="0" * 32, license="see LICENSE")
    [component] = json.loads(format_valid_sbom(tmp_path))["components"]
    assert (component["purl"], component.get("hashes")) == (f"pkg:conda/a@1?build=0{expected}", None)


def test_conda_distributions_are_not_pip_packages(tmp_path):
    (tmp_path / "conda-meta").mkdir()
    (tmp_path / "conda-meta/python-3.12.1-0.json").write_text("{truncated")
    write_record(tmp_path, "pytorch-2.7.1-0", files=[write_distribution(tmp_path, "torch-2.7.1")])
    write_record(tmp_path, "pillow-11.0-0", files=["lib/python3.12/site-packages/pillow-11.0.dist-info/METADATA"])
    write_distribution(tmp_path, "pillow-9.5", "License: The full text\n        of a license\n")
    packages = read_state(tmp_path)["packages"][str(tmp_path)]
    assert [
        (item["name"], item["version"], item["manager"], item["provides"], item["license"]) for item in packages
    ] == [
        ("pillow", "11.0", "conda", [], None),
        ("pillow", "9.5", "pip", [], None),
        ("python", "3.12.1", "conda", [], None),
        ("pytorch", "2.7.1", "conda", ["torch"], None),
    ]
    assert '"pkg:pypi/torch@2.7.1"' in format_valid_sbom(tmp_path)


def test_unplanned_environment_is_listed(tmp_path, monkeypatch):
    write_record(tmp_path, "pillow-9.5-0")
    monkeypatch.setattr(History, "list_plan_environments", lambda _history, _prefixes: [str(tmp_path)])
    state = read_state(tmp_path, prefixes=[])
    assert (state["envs"], state["packages"][str(tmp_path)][0]["version"]) == ({}, "9.5")


def test_labeled_generation_is_listed(tmp_path):
    env = LocalEnvironment(tmp_path)
    env.apply("app=1")
    env.manage(state="labeled", label="2027.01")
    labels = {"2027.01": env.prefix.resolve().name}
    env.apply("app=2")
    state = read_state(env.prefix)
    first_packages = {prefix: items[0] for prefix, items in state["packages"].items()}
    assert {prefix: (item["version"], item["managed"]) for prefix, item in first_packages.items()} == {
        str(env.prefix): ("2.0", True),
        f"{env.prefix}@2027.01": ("1.0", True),
    }
    facts = create_facts()
    plan = build_plan({"envs": [{"prefix": str(env.prefix)}]}, facts)
    report = build_report({"a": build_entry(facts, plan, state, Catalog())})
    jsonschema.validate(report, json.loads(SCHEMA.read_text()))
    assert [item["labels"] for item in report["hosts"][0]["envs"]] == [{}, labels]
    assert f"@2027.01 is {labels['2027.01']}" in render_page(report)


def test_state_without_lists_has_versions(tmp_path):
    context = create_operation(lambda context, _options: context, {}, {"stack_facts_dir": str(tmp_path)})
    state = build_state(packages={"pillow": "9.5", "pytorch": "2.7", "</script>": "1"})
    [(prefix, env)] = state["envs"].items()
    env["python"] = {"pillow": "9.5", "torch": "2.7"}
    list_ids = package_lists.restore_package_lists(context, state)
    assert package_lists.restore_package_lists(context, state | {"package_lists": {prefix: "deleted"}}) == list_ids

    loader = package_lists.PackageListLoader()
    loader.load_documents(context, list_ids.values())
    [record] = loader.build_records({key: {"package_lists": list(list_ids.values())} for key in "ab"})
    managers = {package["name"]: package["manager"] for package in record["packages"]}
    assert managers == {"</script>": "conda", "pillow": "conda", "pytorch": "conda", "torch": None}
    assert (record["hosts"], record["sbom"], list(tmp_path.iterdir())) == (["a", "b"], None, [])
    jsonschema.validate(build_report({}, [record]), json.loads(SCHEMA.read_text()))
    assert render_page(build_report({}, [record])).count("</script>") == 2


def test_sbom_directory_follows_report(tmp_path):
    documents = {key: {"prefix": "/a b", "packages": [build_package("a", key)], "has_details": True} for key in "123"}
    first, second, third = (tmp_path / get_sbom_path(*item) for item in documents.items())

    def write_files(keys):
        loaders = build_sbom_loaders({key: documents[key] for key in keys})
        write_sboms(tmp_path, loaders, changes := Changes(check_mode=False))
        return changes

    assert (len(write_files("123")), len(write_files("123"))) == (3, 0)
    text = first.read_text()
    for path in (first, second):
        path.write_text("edited")
    assert list(write_files("1").backups) == [str(first)]
    assert (first.read_text(), second.read_text(), third.exists()) == (text, "edited", False)
