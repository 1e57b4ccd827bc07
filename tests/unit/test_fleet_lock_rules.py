"""The rules of `FleetLock`, with real solvers, channels, indexes and git repositories, and without a host."""

import json
import re
import shutil

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.operation import CondaEnv
from ansible_collections.gpufleet.stack.plugins.plugin_utils._fetch.git.repository import Repository
from ansible_collections.gpufleet.stack.plugins.plugin_utils._lock.fleet_lock import LockOptions
from ansible_collections.gpufleet.stack.plugins.plugin_utils._lock.plan_versions import (
    check_plan,
    compare_plans,
    reject_plan,
)
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.bundle.loader import load_bundle
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.bundle.writer import BundleWriter
from lab.conda import create_wheel
from lab.git import commit_all
from lab.resolving_controller import Controller
from lab.server import Server
from lab.workers import SLICE_VARIABLES


def create_plan(driver, request, kept=()):
    return {"versions": {"driver": driver}, "kept": dict.fromkeys(kept), "request": request}


@pytest.fixture
def controller(tmp_path, monkeypatch):
    return Controller(tmp_path, monkeypatch)


def test_run_ignores_new_release(controller):
    assert controller.resolve("app", state="latest")["app"] == "1.0"
    controller.channel.add("app", "2.0")
    assert controller.resolve("app", state="latest")["app"] == "1.0"
    assert controller.resolve("app", state="latest", cuda="12.4")["app"] == "1.0"
    controller.start_run()
    assert controller.resolve("app", state="latest")["app"] == "2.0"


def test_missing_package_reloads_index(controller):
    controller.resolve("app")
    controller.channel.add("new", "1.0")
    assert controller.resolve("new") == {"new": "1.0"}


def test_run_ignores_replaced_lock(controller):
    controller.resolve("app")
    controller.start_run()
    controller.resolve("app")
    (path,) = controller.directory.glob("store/locks/*")
    replaced = path.read_text().replace('"1.0"', '"9.0"')
    path.write_text(replaced)
    assert controller.resolve("app")["app"] == "1.0"
    assert path.read_text() == replaced


def test_unverified_candidate_is_not_stored(controller):
    controller.resolve("app")
    controller.channel.add("app", "2.0")
    controller.start_export()
    assert controller.resolve("app", state="latest", verified=False)["app"] == "2.0"
    assert not controller.lock_file.exists()
    controller.start_run()
    assert controller.resolve("app")["app"] == "1.0"


def test_run_freezes_pip_and_git(controller, tmp_path):
    repository = tmp_path / "demo"
    repository.mkdir()
    (repository / "pyproject.toml").write_text('[project]\nname="demo"\nversion="1"\n[build-system]\nrequires=[]\n')
    commit = commit_all(repository)
    for name in ("setuptools", "six", "wheel"):
        create_wheel(tmp_path / "simple", name, "1.0")

    def resolve(cuda):
        versions = controller.resolve("python", pip=["six", f"demo @ git+{repository.as_uri()}@main"], cuda=cuda)
        context = controller.context
        revision = Repository(context.store, repository.as_uri()).resolve_ref("main", context.fleet_lock, print)
        return versions["six"], versions["demo"], revision.commit

    with Server(tmp_path / "simple") as server:
        controller.start_run(pypi=server.url)
        assert resolve("none") == ("1.0", commit, commit)
        create_wheel(tmp_path / "simple", "six", "2.0")
        new_commit = commit_all(repository)
        assert resolve("12.4") == ("1.0", commit, commit)
        controller.start_run(pypi=server.url)
        assert resolve("13.0") == ("2.0", new_commit, new_commit)


def test_rejected_release_needs_retry(controller):
    controller.resolve("app")
    controller.channel.add("app", "2.0", ["lib"])
    controller.channel.add("lib", "2.0")
    controller.reject({"app": "2.0", "lib": "2.0"}, {"app": "1.0", "lib": "1.0"})
    controller.channel.add("lib", "2.1")  # a newer dependency does not make it another release
    controller.start_run()
    assert controller.resolve("app", state="latest")["app"] == "1.0"
    assert "app 2.0 in e was rolled back on a" in controller.context.warnings[0]
    with pytest.raises(StackError, match="stack_retry_rejected=true"):
        controller.resolve("app=2", "python")
    assert controller.resolve("app=2", prefix="/envs/other")["app"] == "2.0"

    controller.channel.add("app", "2.1")
    controller.start_run()
    assert controller.resolve("app", state="latest")["app"] == "2.1"
    for variables in ({"stack_retry_rejected": "true"}, {}):
        controller.start_run(**variables)
        assert controller.resolve("app=2.0")["app"] == "2.0"


@pytest.mark.parametrize(("is_explicit", "is_same_run"), [(True, False), (False, True), (False, False)])
def test_rollback_reverts_lock(controller, is_explicit, is_same_run):
    controller.resolve("app")
    (path,) = controller.directory.glob("store/locks/*")
    original = path.read_text()
    controller.channel.add("app", "2.0")
    controller.start_run()
    controller.resolve("app", state="latest")
    if not is_same_run:
        controller.start_run()
    controller.reject({"app": "2.0"}, {"app": "1.0"}, is_explicit)
    assert (path.read_text() == original) == (is_explicit or is_same_run)


@pytest.mark.parametrize("has_other_changes", [False, True])
def test_rejected_driver(controller, has_other_changes):
    fleet_lock = controller.create_context().fleet_lock
    plans = compare_plans(create_plan("580", "new"), create_plan("570", "old"), has_other_changes)
    fleet_lock.reject("the plan", *plans, "a", True)
    check_plan(fleet_lock, create_plan("570", "old"), ["nvidia"], False)
    check_plan(fleet_lock, create_plan("580", "new"), ["envs"], False)
    with pytest.raises(StackError, match="driver 580"):
        check_plan(fleet_lock, create_plan("580", "new" if has_other_changes else "newer"), ["nvidia"], False)
    if has_other_changes:
        check_plan(fleet_lock, create_plan("580", "newer"), ["nvidia"], False)


def test_run_freezes_driver(controller):
    assert controller.resolve_driver("580.65.06") == "580.65.06"
    assert controller.resolve_driver("580.82.07") == "580.65.06"
    assert controller.resolve_driver("580.82.07", os_name="rhel9") == "580.82.07"
    controller.start_run()
    assert controller.resolve_driver("580.82.07") == "580.82.07"


def test_lock_file_pins_verified_driver(controller):
    for newest, verified in (("580.65.06", True), ("580.82.07", False)):
        controller.start_export()
        controller.resolve_driver(newest, verified)
    controller.start_import()
    assert controller.resolve_driver("580.95.05") == "580.65.06"
    assert not controller.context.warnings
    assert [controller.resolve_driver(newest, driver="570") for newest in ("570.1", "570.2")] == ["570.1", "570.1"]
    assert "stack_lock_file has no nvidia['driver 570 on ubuntu2204-x86_64" in controller.context.warnings[0]


def test_nvidia_section_is_optional(controller):
    controller.start_export()
    exported = controller.resolve("app")
    content = json.loads(controller.lock_file.read_text())
    del content["nvidia"]
    controller.lock_file.write_text(json.dumps(content))
    controller.start_import()
    assert controller.resolve("app") == exported


def test_export_includes_installed_driver(controller):
    for installed in ("570.86.15", "580.65.06", "580.82.07"):
        controller.start_export()
        controller.create_nvidia_lock().retain_driver(installed)
        controller.context.fleet_lock.promote(controller.context.lock_entries)
    controller.start_import()
    assert controller.resolve_driver("580.95.05") == "580.65.06"


def test_rolled_back_driver_release(controller):
    controller.start_export()
    controller.resolve_driver("580.82.07")
    plan = create_plan("580", "same", kept=["driver"])
    reject_plan(controller.context.fleet_lock, (plan, plan), "580.82.07", False, "a")

    controller.start_import()
    assert controller.create_nvidia_lock().list_rejected_drivers() == ["580.82.07"]
    check_plan(controller.context.fleet_lock, create_plan("580", "same"), ["nvidia"], False)
    with pytest.raises(StackError, match=r"driver 580\.82\.07 in the system was rolled back on a"):
        check_plan(controller.context.fleet_lock, create_plan("580.82.07", "pinned"), ["nvidia"], False)
    with pytest.raises(StackError, match=r"driver 580\.82\.07 in the system was rolled back on a"):
        controller.resolve_driver("580.95.05")

    controller.start_export(stack_retry_rejected=True)
    assert controller.create_nvidia_lock().list_rejected_drivers() == []
    assert controller.resolve_driver("580.82.07") == "580.82.07"
    assert json.loads(controller.lock_file.read_text())["rejections"] == []


def test_driver_verified_after_reboot_is_rejected(controller):
    fleet_lock = controller.create_context().fleet_lock
    plans = create_plan("580", "new", kept=["driver"]), create_plan("570", "old")
    reject_plan(fleet_lock, plans, "580.82.07", True, "a")
    with pytest.raises(StackError, match="driver 580"):
        check_plan(fleet_lock, create_plan("580", "new"), ["nvidia"], False)


def test_bundle_preserves_verified_lock(controller):
    controller.resolve("app")
    controller.channel.add("app", "2.0")
    for is_changed in (True, False):
        controller.start_run()
        bundle = controller.write_bundle("app", state="latest")
        assert controller.is_bundle_changed == is_changed
    controller.start_run()
    assert controller.resolve("app")["app"] == "1.0"

    controller.start_run(stack_store=str(controller.directory / "inside"), stack_offline=True)
    load_bundle(bundle, controller.create_context().store)
    assert controller.resolve("app", state="latest")["app"] == "2.0"


def test_bundle_excludes_rejected_release(controller):
    controller.resolve("app")
    controller.channel.add("app", "2.0")
    controller.reject({"app": "2.0"}, {"app": "1.0"})
    controller.start_run()
    with pytest.raises(StackError, match="Cannot install a rejected version"):
        controller.write_bundle("app=2")
    bundle = controller.write_bundle("app", state="latest")
    controller.start_run(stack_store=str(controller.directory / "inside"), stack_offline=True)
    load_bundle(bundle, controller.create_context().store)
    assert controller.resolve("app", state="latest")["app"] == "1.0"


def test_export_has_no_mirror_or_secret(controller, tmp_path):
    create_wheel(tmp_path / "first/simple", "six", "1.0")
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    create_wheel(tmp_path / "second/simple", "six", "2.0")
    with Server(tmp_path / "first") as first, Server(tmp_path / "second") as second:
        controller.start_export(pypi=f"{first.url}/simple".replace("://", "://me:index-password@"))
        expected = controller.resolve("python", "app", pip=["six"])
        text = controller.lock_file.read_text()
        assert not re.search(f"index-password|127.0.0.1|{tmp_path}", text)
        assert '\n        {"name": "app", "version": "1.0", "build": "0", ' in text

        first.requests.clear()
        controller.channel.add("app", "2.0")
        controller.start_import(pypi=f"{second.url}/simple")
        assert controller.resolve("python", "app", pip=["six"], state="latest") == expected
        blob = controller.create_resolver().create_pip_sources(controller.lock).fetch(controller.lock.pip[0])
        assert (blob["name"], first.requests) == ("six-1.0-py2.py3-none-any.whl", [])

        controller.start_export()
        controller.resolve("python", "app", pip=["six"])
        assert controller.lock_file.read_text() == text


def test_imported_lock_takes_rebuilt_wheel(controller, tmp_path):
    controller.start_export()
    controller.resolve("python", pip=[str(create_wheel(tmp_path, "built", "1.0"))])
    controller.start_import()
    assert (
        controller.resolve("python", pip=[str(create_wheel(tmp_path, "built", "1.0", code="# again"))])["built"]
        == "1.0"
    )


def test_export_keeps_entries_of_concurrent_run(controller):
    controller.start_export()
    first = controller.create_context().fleet_lock
    controller.resolve("app", verified=False)
    first_entries = controller.context.lock_entries
    controller.start_export()
    controller.resolve("lib")
    first.promote(first_entries)
    environments = json.loads(controller.lock_file.read_text())["environments"].values()
    assert sorted(lock["request"]["specs"] for lock in environments) == [["app"], ["lib"]]
    assert not list(controller.directory.glob(".*"))


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, [["app=1"]]),
        ({"ansible_limit": "a"}, [["app"], ["app=1"]]),
        (SLICE_VARIABLES, [["app"], ["app=1"]]),
        (SLICE_VARIABLES | {"tower_workflow_job_name": "Nightly"}, [["app=1"]]),
    ],
)
def test_export_replaces_earlier_request(controller, variables, expected):
    controller.start_export()
    controller.resolve("app")
    controller.start_export(**variables)
    controller.resolve("app=1")
    locks = json.loads(controller.lock_file.read_text())["environments"].values()
    assert sorted(lock["request"]["specs"] for lock in locks) == expected


def test_export_carries_rejections(controller):
    controller.start_export()
    controller.resolve("app")
    controller.start_export()
    controller.reject({"app": "2.0"}, {"app": "1.0"})
    controller.channel.add("app", "2.0")
    controller.start_import(stack_lock_update=True)
    assert controller.resolve("app", state="latest")["app"] == "1.0"


@pytest.mark.parametrize("options", [{"pins": ["lib<2"]}, {"cuda": "12.4"}, {"prefix": "/envs/other"}])
def test_uncovered_request_fails(controller, options):
    controller.start_export()
    controller.resolve("app")
    controller.start_import()
    with pytest.raises(StackError, match=r"does not cover this request: it has no environments\[(.|\n)*lock_update"):
        controller.resolve("app", **options)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "format 2"),
        ('"git": {}', '"git": {"url@main": {"commit": "--upload-pack"}}', "a commit at git"),
        ('"e-', '"../e-', "a file name"),
        ('"conda"', '"condas"', "'conda' to be a list"),
        ('"build": "0", ', "", "each with name, version, build, url"),
        ('"nvidia": {}', '"nvidia": {"a": {"packages": {"a": "1\\nPin: x"}}}', "versions at nvidia"),
        ('"rejections": []', '"rejections": [{}]', "subject, packages"),
    ],
)
def test_invalid_lock_file(controller, old, new, message):
    controller.start_export()
    controller.resolve("app")
    controller.lock_file.write_text(controller.lock_file.read_text().replace(old, new))
    controller.start_import()
    with pytest.raises(StackError, match=message):
        controller.resolve("app")


def test_missing_lock_file(controller):
    controller.start_import()
    with pytest.raises(StackError, match="no such file"):
        controller.resolve("app")


@pytest.mark.parametrize("content", ['{"format": 1}', '{"format": 1, "conda": [], "pip": [1]}'])
def test_invalid_stored_lock(controller, content):
    controller.resolve("app")
    (path,) = controller.directory.glob("store/locks/*")
    path.write_text(content)
    controller.start_run()
    with pytest.raises(StackError, match=f"Invalid lock {path}"):
        controller.resolve("app")


def test_preview_keeps_installed_versions(controller):
    def preview(*packages, **options):
        state = {"conda": ["app-1.0-0", "lib-1.0-0"], "python": {}, "follows": True, "locks": []}
        operation = CondaEnv(controller.create_context(), {"prefix": "/e", "packages": list(packages), **options})
        return operation.preview({"envs": {"/e": state}})

    controller.channel.add("lib", "2.0")
    controller.channel.add("app", "2.0", ["lib"])
    assert not preview("app").packages
    upgrade = preview("app=2", "python")
    assert upgrade.packages == [("app", "1.0", "2.0"), ("pip", None, "25.0"), ("python", None, "3.12.1")]
    assert upgrade.download_sizes["app-2.0-0.tar.bz2"] > 0
    assert preview("lib", prune=True).packages == [("app", "1.0", None)]
    assert not list(controller.directory.glob("store/locks/*"))


def test_solve_matches_target(controller):
    for version, depends in (("1.0", []), ("2.0", ["__cuda >=12"]), ("3.0", ["__glibc >=99"])):
        controller.channel.add("gpu", version, depends)
    assert [controller.resolve("gpu", cuda=cuda)["gpu"] for cuda in ("none", "11.8", "12.4")] == ["1.0", "1.0", "2.0"]


def test_solve_prefers_oldest_cpu(controller):
    controller.channel.add("tuned", "1.0")
    controller.channel.add("tuned", "2.0", ["__archspec 1 x86_64_v*"])
    assert [controller.resolve(spec)["tuned"] for spec in ("tuned", "tuned=2")] == ["1.0", "2.0"]


def test_url_spec_is_exact(controller):
    controller.channel.add("lib", "2.0")
    controller.resolve("lib")
    assert controller.resolve(f"{controller.channel.url}/linux-64/lib-1.0-0.tar.bz2") == {"lib": "1.0"}


def test_rollback_reverts_bundled_lock(controller):
    controller.resolve("app")
    store = controller.context.store
    controller.channel.add("app", "2.0")
    controller.start_run(stack_store=str(controller.directory / "outside"))
    controller.resolve("app")
    outside, bundle = controller.context.store, controller.directory / "fleet.tar"
    names = [f"locks/{path.name}" for path in outside.root.glob("locks/*")]
    BundleWriter(outside, names, {}, []).update(bundle, check_mode=False)

    controller.start_run()
    load_bundle(bundle, store)
    assert controller.resolve("app", verified=False)["app"] == "2.0"
    controller.reject({"app": "2.0"}, {"app": "1.0"}, is_explicit=False)
    controller.start_run()
    assert controller.resolve("app")["app"] == "1.0"


def test_preview_shows_pip_changes(controller, tmp_path):
    def preview(version, code=""):
        state = {"conda": ["pip-25.0-0", "python-3.12.1-0"], "python": {"a": "1.0"}, "follows": True, "locks": []}
        options = {
            "prefix": "/e",
            "packages": ["python"],
            "pip": [str(create_wheel(tmp_path, "a", version, code=code))],
        }
        return CondaEnv(controller.create_context(), options).preview({"envs": {"/e": state}}).packages

    assert preview("2.0") == [("a", "1.0", "2.0")]
    assert preview("1.0", "# rebuilt") == [("a", "1.0", "1.0")]


def test_directory_as_lock_file(tmp_path):
    with pytest.raises(StackError, match=r"stack_lock_file=.*expected a file, not a directory"):
        LockOptions(file=tmp_path)


def test_two_rollbacks_revert_two_locks(controller):
    controller.resolve("app")
    for version in ("2.0", "3.0"):
        controller.channel.add("app", version, ["lib"])
        controller.start_run()
        controller.resolve("app", state="latest")
    for rejected, restored in (("3.0", "2.0"), ("2.0", "1.0")):
        controller.start_run()
        controller.reject({"app": rejected}, {"app": restored})
        controller.start_run()
        assert controller.resolve("app")["app"] == restored
