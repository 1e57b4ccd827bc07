"""A bundle made from saved facts provisions hosts from a controller that has nothing else."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import time

import pytest
from lab import manual, run_command
from lab.conda import build_env_task, get_tiny_channel
from lab.images import CONTROLLER_SUITE
from lab.playbook import run_playbook
from lab.releases import CHECK
from lab.server import Server

PROFILE = {
    "stack_conda": {"distribution": "micromamba"},
    "stack_python": "none",
    "stack_packages": ["app", "tool"],
    "stack_root": "/opt/stack",
}


@pytest.fixture
def fleet(fleet):
    (fleet.directory / "app.sh").write_text(CHECK)
    fleet.set(**PROFILE, stack_checks=[{"name": "app", "script": str(fleet.directory / "app.sh")}])
    return fleet


def make_bundle(gap, **variables):
    gap.save_facts()
    with Server(get_tiny_channel()) as web:
        variables = {"stack_mirrors": {"conda-forge": web.url}, **variables}
        assert gap.create_bundle(**variables).changed
        assert not gap.create_bundle(**variables).changed
    return gap.bundle


def test_bundle_provisions_offline(fleet, gap, tmp_path):
    host = fleet.add("a")
    bundle = make_bundle(gap)

    with tarfile.open(bundle) as archive:
        files = json.load(archive.extractfile("manifest.json"))["files"]
        member = archive.getmember(next(name for name, item in files.items() if item["name"].startswith("app-")))
    data = bytearray(bundle.read_bytes())
    data[member.offset_data + 20] ^= 1
    (tmp_path / "altered.tar").write_bytes(data)
    host.track_writes()
    altered = gap.run_offline(store="one", stack_bundle=tmp_path / "altered.tar", fails=True)
    assert "missing or altered: app-2.0-0.tar.bz2" in altered.output
    assert "the store has no index" in gap.run_offline(store="two", fails=True, stack_packages=["other"]).output
    assert host.list_written_paths() == []

    assert "app 2.0" in gap.run_offline().output
    assert host.run("/opt/stack/envs/base/bin/tool") == "2.0"


@pytest.mark.slow
def test_pruning_retains_needed_blobs(tmp_path):
    store = tmp_path / "store"
    with Server(get_tiny_channel()) as web:
        variables = {"stack_store": store, "stack_mirrors": {"conda-forge": web.url}, "stack_cache_dir": tmp_path / "c"}
        variables["ansible_python_interpreter"] = sys.executable
        tasks = [
            build_env_task(prefix=tmp_path / "e", packages=[f"lib=={version}"]) for version in ("1.0", "1.1", "2.0")
        ]
        run_playbook(tasks, vars=variables, env={"HOME": tmp_path})
    built = {"sha256": "b" * 64, "name": "built.whl"}
    (store / "blobs" / built["sha256"]).write_text("hours of work")
    (store / "refs/builds").mkdir()
    (store / "refs/builds/key.json").write_text(json.dumps({"format": 1, "artifact": built}))
    prune = {"gpufleet.stack.stack_store": {"prune": True}}
    assert not run_playbook([prune], vars=variables).changed

    for blob in (store / "blobs").iterdir():
        os.utime(blob, (0, time.time() - 40 * 24 * 3600))
    checked, pruned, again = run_playbook([prune | {"check_mode": True}, prune, prune], vars=variables).get_results()
    assert checked["freed"] == pruned["freed"] > again["freed"] == 0
    assert {blob["name"] for blob in again["blobs"]} == {"lib-1.1-0.tar.bz2", "lib-2.0-0.tar.bz2", "built.whl"}


@pytest.mark.slow
def test_hosts_pull_from_nginx(fleet, tmp_path):
    host = fleet.add("a")
    [shown] = manual.list_blocks("web server")
    server = shown.text.replace("8080", f"{fleet.address}:8080").replace("/srv/gpufleet", str(fleet.directory))
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; user root; pid {tmp_path}/pid; events {{}} http {{ access_log {tmp_path}/access.log; {server} }}"
    )
    web = fleet.serve(get_tiny_channel())
    fleet.set(stack_mirrors={"conda-forge": web.url}, stack_store_url=f"http://{fleet.address}:8080")
    (tmp_path / "key").write_text("private")
    (tmp_path / "key").chmod(0o600)
    (tmp_path / "check.sh").write_text("""test "$(cat "$2")" = private && echo '{"summary": "read"}' """)
    check = {"name": "key", "script": tmp_path / "check.sh", "files": {"key": {"src": tmp_path / "key"}}}
    with subprocess.Popen(["nginx", "-e", "stderr", "-c", tmp_path / "nginx.conf"]) as nginx:
        try:
            played = run_playbook(
                [build_env_task(prefix="/opt/e", packages=["app"])], "-vvv", inventory=fleet.inventory
            )
            run_playbook([{"gpufleet.stack.stack_verify": {"checks": [check]}}], inventory=fleet.inventory)
        finally:
            nginx.terminate()
    assert host.run("/opt/e/bin/app") == "2.0"
    assert " PUT " not in played.output
    requests = [line.split() for line in (tmp_path / "access.log").read_text().splitlines()]
    [lock] = fleet.directory.glob("store/locks/*.json")
    expected = [(host.address, record["sha256"]) for record in json.loads(lock.read_text())["conda"]]
    assert sorted((fields[0], fields[6][-64:]) for fields in requests) == sorted(expected), "and not the private file"


@pytest.mark.slow
def test_offline_controller_installs_itself(fleet, gap, tmp_path):
    """The controller is a container on the hosts' closed network. The stack is the real `base` profile, with pip."""
    controller = fleet.add("controller", suite=CONTROLLER_SUITE, packages=["openssh-client"], user="user")
    host = fleet.add("a", user="user")
    inventory = json.loads(fleet.inventory.read_text())
    del inventory["all"]["hosts"]["controller"]
    inventory["all"]["vars"] = {"stack_pip": ["tabulate", "termcolor==1.1.0"]}
    fleet.inventory.write_text(json.dumps(inventory))
    python = controller.run("python3 -c 'import platform; print(platform.python_version())'")
    options = {"bundle_controller": True, "bundle_pip_args": ["--python-version", python]}
    bundle = make_bundle(gap, stack_mirrors={}, stack_store=tmp_path / "store", **options)

    inventory["all"]["hosts"]["a"].update(ansible_ssh_private_key_file="/root/key", ansible_control_path_dir="/root/cp")
    (tmp_path / "inventory.json").write_text(json.dumps(inventory))
    for path in (bundle, tmp_path / "inventory.json", fleet.directory / "key"):
        controller.put(path, f"/root/{path.name}")
    site = "controller/venv/bin/ansible-playbook -i inventory.json gpufleet.stack.site"
    site += " -e stack_offline=true -e stack_bundle=fleet.tar"
    controller.run("cd; tar xf fleet.tar controller; sh controller/install.sh")
    assert "failed=0" in controller.run(f"cd; LC_ALL=C.UTF-8 {site}")
    assert "changed=0" in controller.run(f"cd; LC_ALL=C.UTF-8 {site}")
    host.run("/home/user/gpufleet/envs/base/bin/python -c 'import sklearn, tabulate, termcolor'")


@pytest.mark.slow
def test_signed_delta_upgrades_offline(fleet, gap, tmp_path):
    host, key, delta = fleet.add("a"), tmp_path / "release", tmp_path / "delta.tar"
    run_command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    gap.save_facts()
    with Server(get_tiny_channel()) as web:
        fleet.set(stack_mirrors={"conda-forge": web.url}, bundle_signing_key=key, stack_bundle_signers=f"{key}.pub")
        gap.create_bundle()
        fleet.set(stack_packages=["app", "tool", "other"])
        assert "It is a delta" in gap.create_bundle(stack_bundle=delta, bundle_base=gap.bundle).output
        assert not gap.create_bundle(stack_bundle=delta, bundle_base=gap.bundle).changed
    with tarfile.open(delta) as archive:
        assert sum(name.startswith("store/blobs/") for name in archive.getnames()) == 1

    host.track_writes()
    assert "First load the earlier bundle fleet.tar" in gap.run_offline(stack_bundle=delta, fails=True).output
    unsigned = shutil.copy(gap.bundle, tmp_path)
    assert "there is no SSH signature" in gap.run_offline(stack_bundle=unsigned, fails=True).output
    assert host.list_written_paths() == []
    assert gap.run_offline(stack_bundle=delta).changed, "the copy of its base is now in the same directory"
    assert not gap.run_offline(stack_bundle=delta).changed
    assert host.run("/opt/stack/envs/base/bin/other") == "2.0"
