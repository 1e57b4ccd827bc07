"""plan.yml solves, and shows what site.yml would change."""

import json
import shutil
import socket
import sys
import time

import pytest
from ansible_collections.gpufleet.stack.plugins.plugin_utils._executor.sizes import format_size
from lab import ROOT
from lab.cran import CranMirror
from lab.facts import create_facts
from lab.playbook import run_playbook
from lab.releases import create_releases, select_release

LOCAL = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}


def write_inventory(directory, hosts, variables):
    path = directory / "hosts.json"
    path.write_text(json.dumps({"all": {"hosts": hosts, "vars": LOCAL | variables}}, default=str))
    return path


def read_files(*directories):
    return {path: path.read_bytes() for directory in directories for path in directory.rglob("*") if path.is_file()}


def test_plan_shows_package_changes(tmp_path):
    root, facts, store = (tmp_path / name for name in ("root", "facts", "store"))
    variables = create_releases(tmp_path) | {
        "stack_root": root,
        "stack_store": store,
        "stack_cache_dir": root / "cache",
    }
    run_playbook("site.yml", inventory=write_inventory(tmp_path, {"gpu1": select_release(1, "other")}, variables))
    files_before = read_files(root, store / "locks")

    variables |= select_release(2) | {"stack_env_options": {"prune": True}, "stack_facts_dir": facts}
    live = run_playbook("playbooks/plan.yml", inventory=write_inventory(tmp_path, {"gpu1": {}}, variables))
    lines = live.get_result("Summary")["msg"]["gpu1"]
    assert lines[-5:-1] == [
        f"{root}/envs/base: 0 to add, 2 to change, 1 to remove",
        "  change app 1.0 -> 2.0",
        "  change lib 1.1 -> 2.0",
        "  remove other 2.0",
    ]
    size = sum(path.stat().st_size for name in ("app", "lib") for path in tmp_path.glob(f"channel/*/{name}-2.0-*"))
    assert lines[-1] == f"download {format_size(size)} per host"

    (tmp_path / "teams").mkdir()
    (tmp_path / "teams/vision.yml").write_text("dependencies: [other]")
    errors = {
        "channel": ({"stack_channels": [(tmp_path / "typo").as_uri()]}, "it has no index"),
        "package": ({"stack_packages": ["no-such-package-xyz"]}, "no-such-package-xyz"),
        "file": ({"stack_envs": [{"name": "b", "file": "teams/none.yml"}]}, f"{tmp_path}/teams/none.yml"),
        "script": ({"stack_checks": [{"name": "a", "script": "none.py"}]}, "Cannot find none.py"),
        "template": ({"stack_pip": "{{ undefined_name }}"}, "undefined_name"),
    }
    hosts = {name: host_variables for name, (host_variables, _message) in errors.items()} | {"gpu1": {}, "gpu2": {}}
    hosts["same"] = select_release("{{ app_version }}", "other") | {"app_version": 1}
    hosts["conflict"] = select_release(1, "lib=2")
    hosts["team"] = {"stack_envs": [{"name": "vision", "file": "teams/vision.yml"}]}
    for name in hosts.keys() - {"gpu1"}:
        for directory in (facts, facts / "state"):
            shutil.copy(directory / "gpu1.json", directory / f"{name}.json")
    variables |= {"stack_saved_facts": True, "ansible_python_interpreter": "/bin/false"}
    saved = run_playbook("playbooks/plan.yml", inventory=write_inventory(tmp_path, hosts, variables), fails=True)
    summary = saved.get_result("Summary")["msg"]
    assert summary["gpu[1:2]"] == lines
    assert summary["same"][-1] == "no package changes"
    assert "  add other 2.0" in summary["team"]
    assert {name for name, _task, result in saved.records if result.get("failed")} == {*errors, "conflict"}
    assert any(line.startswith("   └─ app") for line in summary["conflict"])  # the solver's tree keeps its indentation
    for name, (_variables, message) in errors.items():
        assert message in "\n".join(summary[name][-6:])
    assert read_files(root, store / "locks") == files_before


def test_plan_without_network(tmp_path):
    """The first step of docs/how-to/air-gap.md, behind a firewall that drops packets and one that rejects them."""
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hosts = {
            name: {"stack_mirrors": {"conda-forge": f"http://127.0.0.1:{server.getsockname()[1]}/conda-forge"}}
            for name, server in {"dropped": silent, "rejected": closed}.items()
        }
        hosts["offline"] = {"stack_offline": True}
        inventory = write_inventory(tmp_path, hosts, {"stack_root": tmp_path / "root"})
        start = time.monotonic()
        run = run_playbook("playbooks/plan.yml", "-e", f"stack_facts_dir={tmp_path}/facts", inventory=inventory)
    assert time.monotonic() - start < 100  # with the retries of a download, each index would take two minutes
    summary = run.get_result("Summary")["msg"]
    for name in hosts:
        assert "NOT SOLVED - could not solve 'Install the environment base'" in summary[name]
        assert (tmp_path / f"facts/{name}.json").exists()
    assert not (tmp_path / "root").exists()


def plan_saved_hosts(directory, hosts, facts, **variables):
    """Return the summary and the failed hosts of an offline plan.yml, in which some hosts must fail."""
    for name in hosts:
        (directory / f"{name}.json").write_text(json.dumps(facts))
    variables |= {"stack_facts_dir": directory, "stack_saved_facts": True, "stack_offline": True}
    run = run_playbook("playbooks/plan.yml", inventory=write_inventory(directory, hosts, variables), fails=True)
    return run.get_result("Summary")["msg"], {name for name, _task, result in run.records if result.get("failed")}


def test_plan_resolves_r_packages(tmp_path):
    mirror = CranMirror(tmp_path / "cran")
    for version in ("1.0", "2.0"):
        mirror.add("bits", version)
        mirror.add("curly", version)
    hosts = {
        "valid": {"stack_r": {"packages": ["bits", "curly=1.0", "stats", "limma"]}},
        "name": {"stack_r": {"packages": ["curli"]}},
        "version": {"stack_r": {"packages": ["curly=3.0"]}},
        "offline": {"stack_r": {"packages": ["curli"]}, "stack_mirrors": {}},
    }
    variables = {"stack_mirrors": {"cran": mirror.url}, "stack_store": tmp_path / "store"}
    summary, failed_hosts = plan_saved_hosts(
        tmp_path, hosts, create_facts(), stack_packages=["bioconductor-limma"], **variables
    )
    assert failed_hosts == {"name", "version"}
    assert [line for line in summary["valid"] if "R package" in line] == [
        "install the R package bits 2.0 if it is missing",
        "install the R package curly 1.0 if it is missing",
    ]
    assert "Check its name (curly?)" in summary["name"][-1]
    assert "Cannot find the R package curly 3.0" in "\n".join(summary["version"])
    assert "NOT SOLVED - could not solve 'Install and load R packages'" in summary["offline"]
    assert not list(tmp_path.glob("store/refs/cran-choices/*"))


@pytest.mark.slow
def test_plan_fails_on_missing_files(tmp_path):
    source_build = {"stack_profile": "tf112-cuda92"}
    hosts = {
        "installer": {"stack_conda": {"distribution": "miniforge", "src": "installer.missing"}},
        "h2o": {"stack_profile": "h2o-r", "stack_h2o": {"src": "h2o.missing"}},
        "powerai": {
            "stack_profile": "powerai",
            "stack_powerai": {"src": "powerai.missing.rpm"},
            "stack_conda": {"checksum": "a" * 64},
        },
        "source": source_build | {"stack_tensorflow_source": {"src": "source.missing.tar", "checksum": "a" * 64}},
        "patch": source_build | {"stack_tensorflow_source": {"patches": ["patch.missing"]}},
        "bazel": source_build | {"stack_tensorflow_source": {"bazel": {"src": "bazel.missing"}}},
    }
    facts = create_facts("rhel7", "ppc64le", ["V100"], "396.44", toolkits=["9.2.148"])
    summary, failed_hosts = plan_saved_hosts(tmp_path, hosts, facts, stack_accept_licenses=["ibm", "anaconda"])
    assert failed_hosts == hosts.keys()
    for name in hosts:
        assert f"Cannot find {name}.missing" in "\n".join(summary[name])


def test_plan_shows_builds_and_reboot(tmp_path):
    hosts = {
        "power": {"stack_profile": "tf112-cuda92"},
        "driver": {"stack_driver": "580", "stack_cuda": "12.8", "stack_allow_reboot": True},
        "h2o": {"stack_profile": "h2o-r", "stack_h2o": {"service": True}},
    }
    facts = {
        "h2o": create_facts(),
        "power": create_facts("rhel7", "ppc64le", ["V100"], "396.44", toolkits=["9.2.148"]),
        "driver": create_facts(gpus=["A100"], driver="550.54.15"),
    }
    for name, host_facts in facts.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(host_facts))
    variables = {"stack_facts_dir": tmp_path, "stack_saved_facts": True, "stack_offline": True}
    playbooks = [
        {"import_playbook": str(ROOT / "playbooks/plan.yml"), "vars": variables},
    ]
    (tmp_path / "play.yml").write_text(json.dumps(playbooks, default=str))
    summary = run_playbook(tmp_path / "play.yml", inventory=write_inventory(tmp_path, hosts, {})).get_result("Summary")[
        "msg"
    ]
    assert [line.partition(",")[0] for line in summary["power"] if line.startswith("build ")] == [
        "build Bazel 0.15.0",
        "build tensorflow 1.12.0",
    ]
    assert any(line.startswith("install H2O ") for line in summary["h2o"])
    assert {"  change driver 550.54.15 -> 580", "  add CUDA 12.8"} <= set(summary["driver"])
    assert [name for name in hosts if any(line.startswith("REBOOT") for line in summary[name])] == ["driver"]
