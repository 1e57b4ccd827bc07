"""Every playbook under ansible-runner: its Python interface, its command line, its pipeline, and the example."""

import json
import shutil
import subprocess
import sys
import time

import ansible_runner
import pytest
from lab import ROOT, run_command
from lab.channel import Channel
from lab.engine import Engine
from lab.releases import select_release
from lab.saved_fleet import unreachable_host
from lab.small_stack import create_small_stack
from lab.tools import NEWEST, OLDEST, copy_packages, get_controller_bin

SECRET = "correct-horse-battery"
PLAYBOOKS = {"plan", "site", "verify", "report", "upgrade", "rollback", "bundle", "python_bundle", "image", "clone"}
PLAYBOOKS |= {"health", "acceptance", "uninstall", "relays"}  # the last two have their own tests


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    """As for a user: the collection is on Ansible's path, and the checkout's ansible.cfg is not read."""
    monkeypatch.setenv("ANSIBLE_COLLECTIONS_PATH", str(ROOT / "collections"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)  # as run_playbook does


def get_artifact(events):
    [stats] = [event for event in events if event["event"] == "playbook_on_stats"]
    return stats["event_data"]["artifact_data"]["gpufleet"]


def parse_json_lines(output):
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def run_from_python(directory, playbook, inventory):
    directory.mkdir()
    options = {"playbook": f"gpufleet.stack.{playbook}", "inventory": str(inventory), "quiet": True}
    run = ansible_runner.run(private_data_dir=str(directory), cancel_callback=lambda: False, **options)
    with run.stdout as output:
        return run.rc, list(run.events), output.read()


def run_from_cli(directory, playbook, inventory):
    argv = ["ansible-runner", "run", directory, "-p", f"gpufleet.stack.{playbook}", "--inventory", inventory, "--json"]
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return done.returncode, parse_json_lines(done.stdout), done.stdout + done.stderr


@pytest.fixture(params=[run_from_python, pytest.param(run_from_cli, marks=pytest.mark.slow)])
def run(request, inventory_of, tmp_path):
    def run(playbook, fails=False, **hosts):
        code, events, output = request.param(tmp_path / f"run-{playbook}", playbook, inventory_of(**hosts))
        assert bool(code) == fails, output
        assert SECRET not in json.dumps(events)
        return get_artifact(events)

    return run


def get_statuses(artifact):
    return {host: [check["status"] for check in it["checks"]] for host, it in artifact["verified"].items()}


def test_playbook_list_is_complete():
    assert {path.stem for path in ROOT.glob("playbooks/*.yml")} == PLAYBOOKS


def test_health_and_acceptance_publish_artifacts(run):
    health = run("health", fails=True, good={}, bad={"stack_health_expected": {"infiniband_ports": 99}})["health"]
    assert {name: report["healthy"] for name, report in health.items()} == {"good": True, "bad": False}
    assert run("acceptance", good={"acceptance_backend": "none"})["acceptance"]["good"]["status"] == "skipped"


def test_artifacts_include_failed_hosts(run, tmp_path):
    secrets = {"stack_env_options": {"variables": {"TOKEN": SECRET}}, "stack_pip": [f"-i https://a:{SECRET}@localhost"]}
    planned = run("plan", fails=True, refused={"stack_cuda": "12.7"}, good=secrets | {"stack_solve": False})
    assert planned["plans"]["good"]["envs"][0]["variables"] == {"TOKEN": "..."}
    assert "no CUDA 12.7" in planned["refusals"]["refused"]

    provisioned = run("site", fails=True, bad=select_release(3), good={})
    assert get_statuses(provisioned) == {"bad": ["failed", "passed"], "good": ["passed", "passed"]}
    assert provisioned["verified"]["bad"]["checks"][0]["summary"].endswith("illegal instruction")
    assert provisioned["plans"]["good"]["envs"][0]["packages"] == ["app=1"]

    assert get_statuses(run("verify", fails=True, bad=select_release(3))) == {"bad": ["failed", "passed"]}

    upgraded = run("upgrade", good=select_release(2))
    assert upgraded["rollout"]["good"]["state"] == "upgraded"
    assert upgraded["verified"]["good"]["checks"][0]["summary"] == "app 2.0"

    assert run("rollback", good={})["rollout"]["good"]["state"] == "rolled_back"
    assert run_command(tmp_path / "hosts/good/envs/base/bin/app") == "1.0"

    reported = run("report", good=select_release(2) | {"stack_report_query": "hosts[?drift]"})
    assert (reported["report"]["summary"]["drifted"], reported["selected"]) == (1, ["good"])

    bundled = run("bundle", good={"stack_bundle": str(tmp_path / "fleet.tar"), "bundle_controller": False})
    assert bundled["bundle"]["sha256"] == run_command("sha256sum", tmp_path / "fleet.tar").split()[0]
    assert bundled["plans"].keys() == {"good"}


def test_python_bundle_returns_its_checksum(run, tmp_path):
    bundle = tmp_path / "python.tar"
    variables = {"stack_bundle": str(bundle), "bundle_machines": ["x86_64"], "bundle_controller": False}
    artifact = run("python_bundle", localhost=create_small_stack(tmp_path) | variables)
    assert artifact["bundle"]["sha256"] == run_command("sha256sum", bundle).split()[0]


@pytest.mark.slow
@pytest.mark.parametrize("end", [OLDEST, NEWEST], ids=lambda end: end[0])
def test_artifacts_on_supported_releases(end, inventory_of, tmp_path, monkeypatch):
    bin_directory = get_controller_bin(*end)
    monkeypatch.setenv("PATH", str(bin_directory), prepend=":")
    # An older ansible-core does not support the newest Python on a host.
    python = {"ansible_python_interpreter": str(bin_directory / "python")}
    inventory = inventory_of(bad=select_release(3) | python, good=python)
    (tmp_path / "app.sh").write_text("""app && echo '{"summary": "{{ 6 * 7 }}"}'""")
    _code, events, output = run_from_python(tmp_path / "site", "site", inventory)
    assert get_statuses(get_artifact(events)) == {"bad": ["failed", "passed"], "good": ["passed", "passed"]}, output
    assert "app passed - {{ 6 * 7 }}" in output
    with unreachable_host() as gone:
        inventory = inventory_of(gone=gone, good=python)
        code, events, output = run_from_python(tmp_path / "report", "report", inventory)
    gone, good = get_artifact(events)["report"]["hosts"]
    assert (code, gone["status"], good["verify"]["checks"][0]["summary"]) == (0, "unreachable", "{{ 6 * 7 }}"), output


@pytest.mark.slow
def test_image_artifact(run, tmp_path):
    with Engine(tmp_path / "engine") as engine:
        name = f"{engine.repository}/tiny:1"
        variables = engine.variables | {"image_engine": str(engine.executable), "image_name": name}
        made = run("image", good=variables | create_small_stack(tmp_path))
        assert made["images"][name]["id"] == engine.inspect(name)["Id"]
    assert get_statuses(made) == {"good": ["passed", "passed"]}


@pytest.mark.slow
@pytest.mark.parametrize("runner", [run_from_python, run_from_cli])
def test_clone_artifact(runner, inventory_of, tmp_path):
    copy_packages(Channel(tmp_path / "channel"), "conda-pack", "python 3.12.*", "pip")
    original, copy = tmp_path / "hosts/good/envs/base", tmp_path / "copy"
    inventory = inventory_of(good={"clone_host": "good", "clone_prefix": str(original), "clone_target": str(copy)})
    for playbook in ("site", "clone"):
        code, events, output = runner(tmp_path / playbook, playbook, inventory)
        assert code == 0, output
    got = get_artifact(events)["clones"]["good"]
    assert (got["state"], got["prefix"], got["packages"]["app"]) == ("cloned", str(copy), "1.0")
    assert run_command(copy / "bin/app") == "1.0"


def test_cli_runs_named_playbook(inventory_of, tmp_path):
    code, events, output = run_from_cli(tmp_path / "run", "plan", inventory_of(good={}))
    assert (code, get_artifact(events)["plans"]["good"]["profile"]) == (0, "base"), output


def test_remote_worker_returns_report(inventory_of, tmp_path):
    """As AWX does it: a project's own playbook imports the collection's."""
    job, worker, results = (tmp_path / name for name in ("job", "worker", "results"))
    for directory in (job / "project", job / "inventory", results):
        directory.mkdir(parents=True)
    plays = [{"import_playbook": f"gpufleet.stack.{name}"} for name in ("site", "report")]
    (job / "project/fleet.yml").write_text(json.dumps(plays))
    shutil.move(inventory_of(good={}), job / "inventory")
    pipeline = (
        'ansible-runner transmit "$1" -p fleet.yml | ansible-runner worker --private-data-dir "$2" --delete'
        ' | ansible-runner process "$3" --ident job'
    )
    run_command("bash", "-o", "pipefail", "-c", pipeline, "-", job, worker, results)

    assert not worker.exists()
    returned = results / "artifacts/job"
    artifact = get_artifact(json.loads(path.read_text()) for path in returned.glob("job_events/*.json"))
    assert get_statuses(artifact) == {"good": ["passed", "passed"]}
    assert artifact["report"] == json.loads((returned / "report.json").read_text())
    assert "2 of 2 passed" in (returned / "report.html").read_text()


def follow(inventory, playbook="gpufleet.stack.site"):
    argv = [sys.executable, ROOT / "examples/follow_run.py", playbook, inventory]
    return subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)


@pytest.mark.slow
def test_cancelled_install_converges(inventory_of, tmp_path):
    gate = tmp_path / "installing"
    desired = select_release(1, "slow") | {"stack_env_options": {"env": {"GATE": str(gate), "NAP": "2"}}}
    inventory = inventory_of(good=desired)
    with follow(inventory) as tool:
        assert next(line for line in tool.stdout if "[progress]" not in line) == "good changed: Install conda\n"
        while not gate.exists() and tool.poll() is None:
            time.sleep(0.05)
        tool.terminate()
        assert (tool.stdout.read().split()[-1], tool.wait()) == ("canceled", 1)
    with follow(inventory) as tool:
        assert tool.stdout.read().endswith(
            "good app passed: app 1.0\ngood imports passed: no requested package has a module\nsuccessful\n"
        )


def test_example_cancels_on_failure(inventory_of, tmp_path):
    with follow(inventory_of(good={}, refused={"stack_cuda": "12.7"})) as tool:
        lines = tool.stdout.read().splitlines()
    assert lines[0].startswith("refused failed: Cannot install the profile 'base'")
    assert lines[-1] == "canceled"
    assert not (tmp_path / "hosts/good/envs/base/bin/app").exists()


def test_example_prints_item_errors(tmp_path):
    task = {"ansible.builtin.fail": {"msg": "no {{ item }}"}, "loop": ["a", "b", "c"], "when": "item != 'b'"}
    (tmp_path / "loop.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": [task]}]))
    (tmp_path / "hosts").write_text("good ansible_connection=local")
    with follow(tmp_path / "hosts", tmp_path / "loop.yml") as tool:
        assert tool.stdout.read().splitlines()[:-1] == ["good failed: no a", "good failed: no c"]


def test_execution_environment_is_complete(inventory_of, tmp_path, monkeypatch):
    """No base image is pulled, so this goes as far as the build's own steps that install the collection."""
    context, collections = tmp_path / "context", tmp_path / "collections"
    run_command("ansible-builder", "create", "--file", ROOT / "execution-environment.yml", "--context", context)
    desired = (context / "_build/requirements.yml").read_text().replace("/build/", f"{context}/_build/")
    (tmp_path / "requirements.yml").write_text(desired)
    monkeypatch.setenv("ANSIBLE_COLLECTIONS_PATH", str(collections))
    run_command("ansible-galaxy", "collection", "install", "--offline", "-r", tmp_path / "requirements.yml")
    assert "py-rattler" in run_command("ansible-builder", "introspect", collections)

    _code, events, _output = run_from_cli(tmp_path / "run", "report", inventory_of(good={}))
    assert get_artifact(events)["report"]["hosts"][0]["status"] == "drifted"
