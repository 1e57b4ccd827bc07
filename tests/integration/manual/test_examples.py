"""The main examples, verbatim, outside the checkout. The hosts are directories, and their packages are tiny."""

import json
import os
import runpy

import pytest
from lab import ROOT, manual, run_command
from lab.conda import build_env_task, read_tree
from lab.fleet import Fleet
from lab.local_hosts import create_inventory_writer
from lab.playbook import run_playbook
from lab.small_stack import create_small_stack


@pytest.fixture
def inventory(tmp_path, monkeypatch):
    hosts = create_inventory_writer(tmp_path)(gpu01={})
    for name in ("fleet.yml", "inventory.yml"):
        (tmp_path / name).symlink_to(hosts)
    (tmp_path / "ansible.cfg").write_text(manual.find_block("docs/how-to/install.md", "[defaults]").text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)  # as run_playbook does
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GPUFLEET_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("ANSIBLE_COLLECTIONS_PATH", str(ROOT / "collections"))
    return hosts


def run_documented(page, substring):
    return run_command("bash", "-c", manual.find_command(page, substring))


def test_basic_commands(inventory):
    assert "profile base" in run_documented("README.md", "gpufleet.stack.plan")
    assert "app passed - app 1.0" in run_documented("README.md", "gpufleet.stack.site")
    assert "app passed" in run_documented("docs/reference/verify.md", "gpufleet.stack.verify")
    assert "1 as planned" in run_documented("docs/how-to/report.md", "stack_report_query")
    assert os.path.exists("reports/selected.limit")
    assert "app-1.0-0.tar.bz2" in run_documented("docs/store.md", "stack_store")


def test_readme_task(inventory, tmp_path):
    (tmp_path / "environment.yml").write_text("dependencies: [tool]")
    tasks = manual.find_block("README.md", "conda_env").data
    (tmp_path / "mine.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
    assert run_playbook("mine.yml", inventory=inventory, cwd=tmp_path).changed
    assert run_command(tmp_path / "hosts/gpu01/envs/research/bin/tool") == "2.0"


@pytest.mark.slow
def test_generation_tasks(inventory, tmp_path):
    envs, tasks = (
        tmp_path / "hosts/gpu01/envs",
        manual.find_block("docs/how-to/environments.md", "conda_generation").data,
    )
    run_playbook([build_env_task(packages=[f"other={n}"], prefix=envs / "vision") for n in (1, 2)], inventory=inventory)
    before = read_tree(envs)
    predicted = run_playbook(tasks, "--check", "--diff", inventory=inventory)
    assert read_tree(envs) == before
    results = run_playbook(tasks * 2, "--diff", inventory=inventory).get_results()
    assert [result["changed"] for result in results] == [False, True, True, False, False, False]
    assert [result["diff"] for result in predicted.get_results()] == [result["diff"] for result in results[:3]]
    assert results[0]["changes"] == {"other": {"before": "1.0 0", "after": "2.0 0"}}
    assert {"-other: 2.0 0", "+other: 1.0 0"} <= set(predicted.output.splitlines())
    assert [run_command(envs / name / "bin/other") for name in ("vision", "vision@2027.01")] == ["1.0", "2.0"]


@pytest.mark.parametrize("block", manual.list_blocks("runner script"), ids=str)
def test_runner_script(block, inventory, tmp_path, capsys):
    (tmp_path / "script.py").write_text(block.text.replace("/etc/fleet.yml", str(inventory)))
    result = runpy.run_path("script.py")["result"]
    assert "gpu01 True" in capsys.readouterr().out
    for shown in manual.list_blocks("verify result"):
        assert shown.data.keys() <= result.keys()
        assert shown.data["checks"][0].keys() == result["checks"][0].keys()


@pytest.mark.parametrize("block", manual.list_blocks("lab test"), ids=str)
def test_lab_example(block, tmp_path):
    (tmp_path / "shown.py").write_text(block.text)
    names = runpy.run_path(
        tmp_path / "shown.py", {"Fleet": Fleet, "run_playbook": run_playbook, "create_small_stack": create_small_stack}
    )
    [test] = [value for name, value in names.items() if name.startswith("test_")]
    test(tmp_path)
