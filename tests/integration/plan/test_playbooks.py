"""plan.yml, and the roles that apply and verify a plan, through real ansible-playbook."""

import json
import sys

from lab.channel import Channel
from lab.facts import create_facts
from lab.playbook import run_playbook
from lab.server import Server
from lab.tools import copy_packages

LOCAL = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}


def write_inventory(directory, hosts):
    (directory / "hosts.json").write_text(json.dumps({"all": {"hosts": hosts}}))
    return directory / "hosts.json"


def test_plan_from_saved_facts(tmp_path):
    variables = {"stack_facts_dir": tmp_path / "facts", "stack_root": tmp_path / "root", "stack_solve": False}
    live = run_playbook("playbooks/plan.yml", inventory=write_inventory(tmp_path, {"here": LOCAL}), vars=variables)
    assert not live.changed
    assert not (tmp_path / "root").exists()

    for name, gpu in {"gpu01": "H100", "gpu02": "H100", "old1": "V100"}.items():
        (tmp_path / f"facts/{name}.json").write_text(json.dumps(create_facts(gpus=[gpu])))
    unreachable = {"ansible_connection": "local", "ansible_python_interpreter": "/bin/false"}
    hosts = {name: dict(unreachable, stack_cuda="13.0") for name in ("gpu01", "gpu02", "old1", "unseen")}
    hosts |= {"here": unreachable, "typo": dict(unreachable, stack_cudda="13.0")}
    saved = run_playbook(
        "playbooks/plan.yml",
        inventory=write_inventory(tmp_path, hosts),
        vars=variables | {"stack_saved_facts": True},
        fails=True,
    )
    plans = saved.get_result("Summary")["msg"]
    assert plans["here"] == live.get_result("Summary")["msg"]["here"]
    assert {"CUDA 13.0", "driver 580", "kernel module open"} <= set(plans["gpu[01:02]"])
    assert plans["old1"][-1] == "Next: The nearest working choice is stack_cuda: '12.9'."
    assert plans["typo"][-1] == "Next: Did you mean 'stack_cuda'?"
    assert "unseen.json" in plans["unseen"][0]
    assert {name for name, _task, result in saved.records if result.get("failed")} == {"old1", "typo", "unseen"}


def test_verify_keeps_failed_results(tmp_path):
    (tmp_path / "data.txt").write_text("seven")
    (tmp_path / "good.sh").write_text(f'touch {tmp_path}/ran; echo "{{\\"summary\\": \\"$1 $(cat "$2")\\"}}"')
    (tmp_path / "bad.py").write_text("raise SystemExit('no luck')")
    checks = [
        {"name": "bad", "script": tmp_path / "bad.py"},
        {"name": "good", "script": tmp_path / "good.sh", "files": {"--data": {"src": tmp_path / "data.txt"}}},
    ]
    tasks = [
        {
            "block": [{"include_role": {"name": "gpufleet.stack.verify"}}],
            "always": [{"name": "Verified", "debug": {"var": "stack_verified"}}],
        }
    ]
    variables = LOCAL | {"verify_checks": checks, "stack_cache_dir": tmp_path / "cache"}

    dry = run_playbook(tasks, "--check", vars=variables).get_result("Verified")["stack_verified"]
    assert ([check["status"] for check in dry["checks"]], dry["verified"]) == (["skipped", "skipped"], False)
    assert not {"ran", "cache"} & {path.name for path in tmp_path.iterdir()}

    run = run_playbook(tasks, vars=variables, fails=True)
    assert "1 of 2 checks failed" in run.output
    assert [
        (check["status"], check["summary"]) for check in run.get_result("Verified")["stack_verified"]["checks"]
    ] == [
        ("failed", "exit status 1\nno luck"),
        ("passed", "--data seven"),
    ]


def test_new_driver_selects_gpu_builds(tmp_path):
    channel = Channel(tmp_path / "channel")
    copy_packages(channel, "micromamba")
    channel.add("frame", "1.0", build="cpu_0", files={"bin/frame": "cpu"})
    channel.add("frame", "1.0", ["__cuda"], build="cuda_1", build_number=1, files={"bin/frame": "gpu"})
    channel.add("other", "1.0")
    variables = {"stack_root": tmp_path / "root", "stack_store": tmp_path / "store", "stack_cache_dir": tmp_path / "c"}
    variables |= {"stack_mirrors": {"conda-forge": channel.url}, "stack_python": "none"}
    tasks = [
        {"gpufleet.stack.stack_plan": {"facts": create_facts(gpus=["A100"])}, "register": "planned"},
        {"import_role": {"name": "gpufleet.stack.envs"}, "vars": {"envs_list": "{{ planned.plan.envs }}"}},
    ]

    def install_and_list_versions(**more):
        run_playbook(tasks, vars=LOCAL | variables | {"stack_packages": ["frame", "other"], **more})
        return [(tmp_path / "root/envs/base/bin" / name).read_text().split()[-1] for name in ("frame", "other")]

    assert install_and_list_versions() == ["cpu", "1.0"]
    channel.add("other", "2.0")
    assert install_and_list_versions(stack_driver="580") == ["gpu", "1.0"]


def test_foreign_variables_are_accepted(tmp_path):
    (tmp_path / "foreign/defaults").mkdir(parents=True)
    (tmp_path / "foreign/defaults/main.yml").write_text("stack_build_id: 7")
    tasks = [{"gpufleet.stack.stack_plan": {"facts": create_facts()}}]
    plays = [{"hosts": "all", "gather_facts": False, "roles": ["foreign"], "tasks": tasks}]
    (tmp_path / "play.yml").write_text(json.dumps(plays))
    hosts = {"listed": {"stack_foreign_variables": ["stack_package"]}, "unlisted": {}}
    run = run_playbook(
        tmp_path / "play.yml", "-e", "stack_package=a", inventory=write_inventory(tmp_path, hosts), fails=True
    )
    assert run.get_result(host="listed")["plan"]["profile"] == "base"
    assert "list it in stack_foreign_variables" in run.get_result(host="unlisted")["msg"]


def test_conflict_precedes_any_change(tmp_path):
    run = run_playbook("site.yml", vars=LOCAL | {"stack_root": tmp_path / "root", "stack_cuda": "12.7"}, fails=True)
    assert "the catalog has no CUDA 12.7" in run.output
    assert not run.changed


def test_channel_token_is_redacted(tmp_path):
    with Server(tmp_path) as web:
        variables = {"stack_root": tmp_path / "root", "stack_channels": [f"{web.url}/t/s3cret/none"]}
        tasks = [{"include_role": {"name": "gpufleet.stack.envs"}}]
        run = run_playbook(tasks, "-v", "--check", vars=LOCAL | variables, fails=True)
    assert f"{web.url}/none" in run.output
    assert "s3cret" not in run.output
