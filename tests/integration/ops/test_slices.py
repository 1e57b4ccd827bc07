"""Several real ansible-runner workers, each with a slice of the inventory and the same fleet lock."""

import json
import shutil

import pytest
from lab import run_command
from lab.channel import Channel
from lab.local_hosts import create_inventory_writer
from lab.playbook import run_playbook
from lab.projects import create_pep517_project, write_files
from lab.releases import create_releases
from lab.small_stack import create_small_stack
from lab.workers import read_event, run_slices

HOSTS = {"gpu1": {}, "gpu2": {}, "gpu3": {}, "gpu4": {}}


def create_locked_fleet(directory, variables, hosts):
    """Provision a canary, which writes the lock file. Return the data of an inventory of `hosts`."""
    write_inventory = create_inventory_writer(directory, variables | {"stack_lock_file": str(directory / "fleet.lock")})
    run_playbook("site.yml", inventory=write_inventory(canary={}), vars={"stack_lock_update": True})
    return json.loads(write_inventory(**hosts).read_text())


def merge_reports(directory):
    variables = {"stack_report_merge": f"{directory}/results/artifacts/*", "stack_report_dir": directory / "report"}
    run_playbook("gpufleet.stack.report", inventory=directory / "hosts.json", vars=variables)
    return json.loads((directory / "report/report.json").read_text())


def test_slices_with_empty_stores_install_locked_versions(tmp_path):
    hosts = {"gpu1": {}, "gpu2": {}}
    inventory = create_locked_fleet(tmp_path, create_releases(tmp_path) | {"stack_packages": ["app<3"]}, hosts)
    Channel(tmp_path / "channel").add("app", "2.5", ["lib 2.*"])

    slices = run_slices(tmp_path, ["site", "report"], inventory, 2, lambda i: {"stack_store": tmp_path / f"store-{i}"})

    assert [list(read_event(path, "playbook_on_stats")["processed"]) for path in slices] == [["gpu1"], ["gpu2"]]
    report = merge_reports(tmp_path)
    assert {host["name"]: host["status"] for host in report["hosts"]} == dict.fromkeys(hosts, "ok")
    assert {host["verify"]["checks"][0]["summary"] for host in report["hosts"]} == {"app 2.0"}
    assert all((tmp_path / "report" / item["sbom"]).is_file() for item in report["package_lists"])


@pytest.mark.slow
@pytest.mark.parametrize(("sharing", "expected_builds"), [("store", 1), ("bundle", 0)])
def test_slices_build_nothing_twice(tmp_path, sharing, expected_builds):
    log = tmp_path / "builds.log"
    project = create_pep517_project(tmp_path / "answer-1.0", f"open({str(log)!r}, 'a').write('x'); time.sleep(5)")
    write_files(project, {"PKG-INFO": "Metadata-Version: 2.2\nName: answer\nVersion: 1.0\n"})
    sdist = shutil.make_archive(str(project), "gztar", tmp_path, project.name)
    inventory = create_locked_fleet(tmp_path, create_small_stack(tmp_path) | {"stack_pip": [sdist]}, HOSTS)
    bundle = {"stack_bundle": tmp_path / "fleet.tar"}
    if sharing == "bundle":
        run_playbook("gpufleet.stack.bundle", inventory=tmp_path / "hosts.json", vars=bundle | {"bundle_controller": 0})
    Channel(tmp_path / "channel").add("greeter", "2.0", ["python"])
    shutil.rmtree(tmp_path / "cache")
    log.write_text("")

    def get_variables(index):
        own_cache = {"stack_cache_dir": f"{tmp_path}/cache-{index}", "stack_build_dir": f"{tmp_path}/builds-{index}"}
        shared_store = {"stack_store": tmp_path / "shared"}
        return own_cache | (shared_store if sharing == "store" else bundle | {"stack_store": tmp_path / f"own-{index}"})

    run_slices(tmp_path, ["site", "report"], inventory, 2, get_variables)

    assert len(log.read_text()) == expected_builds
    for host in HOSTS:
        python = tmp_path / f"hosts/{host}/envs/base/bin/python"
        assert run_command(python, "-c", "import answer; print(answer.value)") == "42"
    report = merge_reports(tmp_path)
    assert (report["summary"]["hosts"], report["summary"]["ok"]) == (4, 4)
    assert {host["verify"]["checks"][0]["summary"] for host in report["hosts"]} == {"greeter says 1.0"}
