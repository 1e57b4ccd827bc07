"""--check changes nothing on the controller that a later run acts on."""

import json

import pytest
from lab import run_command
from lab.channel import Channel
from lab.conda import build_env_task, read_tree
from lab.local_hosts import create_inventory_writer
from lab.playbook import run_playbook


@pytest.mark.slow
def test_old_bundle_preserves_lock(tmp_path):
    inventory, bundle = create_inventory_writer(tmp_path)(a={}), tmp_path / "old.tar"

    def run(playbook, *arguments, **variables):
        return run_playbook(playbook, *arguments, inventory=inventory, vars={"stack_packages": ["app"], **variables})

    run("playbooks/bundle.yml", stack_bundle=bundle, bundle_controller=False)
    Channel(tmp_path / "channel").add("app", "5.0", ["lib 2.*"])
    run("site.yml", stack_env_options={"state": "latest"})
    locks = read_tree(tmp_path / "store/locks")

    assert not run("site.yml", "--check", stack_bundle=bundle).changed
    assert "which is newer than the lock in" in run("site.yml", stack_bundle=bundle).output
    assert read_tree(tmp_path / "store/locks") == locks
    assert run_command(tmp_path / "hosts/a/envs/base/bin/app") == "5.0"

    inside = {"stack_store": tmp_path / "inside", "stack_root": tmp_path / "fresh", "stack_offline": True}
    assert "+app 4.0" in run("site.yml", "--check", "--diff", stack_bundle=bundle, **inside).output
    assert not [*tmp_path.glob("inside/locks/*"), *tmp_path.glob("inside/refs/micromamba/*")]


def test_check_mode_stores_nothing(tmp_path):
    inventory, output = create_inventory_writer(tmp_path)(a={}), tmp_path / "output"
    variables = {
        "stack_facts_dir": output / "facts",
        "stack_bundle": output / "fleet.tar",
        "stack_envs": [{"name": "tools", "packages": ["tool"], "lock_dir": output / "locks"}],
        "stack_report_dir": tmp_path / "reports",
        "stack_report_query": "hosts",
        "bundle_controller": False,
    }
    playbook = tmp_path / "both.yml"
    playbook.write_text(json.dumps([{"import_playbook": f"gpufleet.stack.{name}"} for name in ("bundle", "report")]))
    assert run_playbook(playbook, "--check", inventory=inventory, vars=variables).changed
    assert not [*tmp_path.glob("output"), *tmp_path.glob("store/locks/*"), *tmp_path.glob("reports/*.limit")]
    assert list(json.loads((tmp_path / "reports/report.json").read_text())["hosts"])


def test_pruning_retains_locked_packages(tmp_path):
    inventory = create_inventory_writer(tmp_path)(a={})
    exported = {"prefix": tmp_path / "exported", "dest": tmp_path / "exported.lock"}
    tasks = [
        build_env_task(prefix=tmp_path / "locked", packages=["other=1"], lock_dir=tmp_path / "locks"),
        build_env_task(prefix=tmp_path / "exported", packages=["other=2"], lock_dir=tmp_path / "deleted"),
        {"gpufleet.stack.conda_export": exported},
        build_env_task(prefix=tmp_path / "unused", packages=["lib=1.0"], lock_dir=tmp_path / "deleted"),
        {"ansible.builtin.raw": f"rm -r {tmp_path}/deleted; touch -d '40 days ago' {tmp_path}/store/blobs/*"},
        {"name": "prune", "gpufleet.stack.stack_store": {"prune": True}},
    ]
    played = run_playbook(tasks, inventory=inventory, env={"HOME": tmp_path})
    assert {blob["name"] for blob in played.get_result("prune")["blobs"]} == {
        "other-1.0-0.tar.bz2",
        "other-2.0-0.tar.bz2",
    }
    assert "no longer exists" in played.output
