"""uninstall.yml, and the report of an environment that left the inventory."""

import json
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.cache import Cache
from ansible_collections.gpufleet.stack.plugins.module_utils._common.protocol import ModuleCall
from ansible_collections.gpufleet.stack.plugins.module_utils._environment.base_config import configure_base
from ansible_collections.gpufleet.stack.plugins.module_utils._r.manifest import write_manifest
from ansible_collections.gpufleet.stack.plugins.module_utils._state.history import Candidate
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.install import CondaInstall
from ansible_collections.gpufleet.stack.plugins.plugin_utils._uninstall.operation import Uninstall
from lab.channel import Channel
from lab.conda import read_tree
from lab.environment import LocalEnvironment
from lab.fleet import Fleet
from lab.installers import create_installer, create_package_files
from lab.local_context import apply_operation, create_operation
from lab.playbook import run_playbook
from lab.projects import write_files
from lab.releases import create_releases, select_release
from lab.tools import copy_packages


class LocalStack(LocalEnvironment):
    """The environment `e`, under a root whose host has a home directory of its own."""

    def record(self, *prefixes, base=None):
        plan = {"profile": "p", "roles": [], "conda": {"prefix": str(base or self.directory / "conda")}}
        params = {"root": str(self.directory), "request": "1", "plan": plan, "sets_driver": False}
        Candidate(params | {"prefixes": list(map(str, prefixes))}).record([], [], applied=True)

    def run_installer(self, base, version):
        installer = create_installer(self.directory / f"{version}.sh", create_package_files("conda", version))
        self.apply(operation=CondaInstall, prefix=str(base), distribution="miniforge", src=str(installer))

    def uninstall(self, check_mode=False, fails=False, **variables):
        variables = {
            **self.variables,
            "stack_root": str(self.directory),
            "stack_uninstall_confirm": True,
            "stack_uninstall_assume_idle": True,  # this machine may have other users
            "ansible_python_interpreter": "python3",
            **variables,
        }
        operation = create_operation(Uninstall, {}, variables, self.environ)
        operation.context.action._task.check_mode = check_mode
        result = apply_operation(operation)
        assert bool(result.get("failed")) == fails, result.get("msg", result)
        return result

    def uninstall_as_predicted(self):
        before = read_tree(self.directory)
        predicted = self.uninstall(check_mode=True)
        assert read_tree(self.directory) == before
        result = self.uninstall()
        assert result == predicted
        return result


@pytest.fixture
def stack(tmp_path, monkeypatch):
    stack = LocalStack(tmp_path)
    monkeypatch.setenv("HOME", stack.environ["HOME"])
    stack.apply("app=1")
    return stack


def test_added_package_is_preserved(stack):
    stack.write("bin/manual", "mine")
    stack.write("conda-meta/history", stack.read("conda-meta/history") + "==> later <==\n+manual-1-0\n")
    stack.write(
        "conda-meta/manual-1-0.json", '{"name": "manual", "version": "1", "build": "0", "files": ["bin/manual"]}'
    )
    stack.record(stack.prefix)
    stack.uninstall_as_predicted()
    assert read_tree(stack.prefix.with_name("e.gpufleet-backup")).keys() == {
        "bin",
        "bin/manual",
        "conda-meta",
        "conda-meta/manual-1-0.json",
    }


def test_output_names_cache_once_and_explains_backup(stack):
    stack.write("notes.txt", "mine")
    stack.record(stack.prefix)
    result = stack.uninstall_as_predicted()
    assert sum("/blobs/" in path for path in result["removed"]) > 1
    assert result["diff"][-1]["before"].count("/blobs") == 1
    assert "a backup of your files" in stack.uninstall()["preserved"][f"{stack.prefix}.gpufleet-backup"]


def test_refusals_change_nothing(stack):
    stack.record(stack.prefix)
    before = read_tree(stack.directory)
    assert "stack_uninstall_confirm=true" in stack.uninstall(fails=True, stack_uninstall_confirm=False)["msg"]
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=stack.prefix) as job:
        assert f"{job.pid} (cat)" in stack.uninstall(fails=True)["msg"]
    assert read_tree(stack.directory) == before

    [history] = stack.directory.glob(".history/*")
    shutil.copytree(history, history.with_name("other-host"))
    assert "other hosts may use" in stack.uninstall(fails=True, stack_uninstall_assume_idle=False)["msg"]
    stack.uninstall_as_predicted()
    assert sorted(path.name for path in stack.directory.iterdir()) == ["channel", "home", "store"]


def test_labeled_and_adopted_environments_stay(stack):
    adopted = stack.directory / "adopted"
    (adopted / "conda-meta").mkdir(parents=True)
    (adopted / "conda-meta/history").write_text("==> 2020-01-01 00:00:00 <==\n# cmd: conda create\n")
    stack.apply("app=1", prefix=str(adopted))
    stack.manage(state="labeled", label="paper")
    stack.record(stack.prefix, adopted)
    preserved = stack.uninstall_as_predicted()["preserved"]
    assert ("e@paper" in preserved[str(stack.prefix)], "no record" in preserved[str(adopted)]) == (True, True)
    assert stack.run("app").strip() == "1.0"

    stack.manage(state="unlabeled", label="paper")
    assert str(stack.prefix) in stack.uninstall_as_predicted()["removed"]
    assert [(stack.directory / name).exists() for name in ("envs", ".history", "adopted/bin/app")] == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize("origin", ["upgraded", "release 0.1.0"])
def test_users_conda_stays(stack, origin):
    base = stack.directory / "conda"
    write_files(base, create_package_files("conda", "1.0"))
    if origin == "upgraded":
        for version in ("2.0", "3.0"):
            (base / "bin/conda").unlink()  # a working conda is adopted as it is
            stack.run_installer(base, version)
    else:
        (base / "conda-meta/gpufleet-installer").write_text('{"format": 1, "distribution": "miniforge"}')
    before = read_tree(base).keys()
    assert "no record" in stack.uninstall_as_predicted()["preserved"][str(base)]
    assert read_tree(base).keys() == {name for name in before if not name.startswith("condarc.d")}


def test_created_conda_loses_only_installers_files(stack):
    base = stack.directory / "elsewhere"
    for version in ("1.0", "2.0"):
        stack.run_installer(base, version)
    write_files(base, create_package_files("mine", "1.0"))
    stack.record(base=base)
    assert str(base) in stack.uninstall_as_predicted()["removed"]
    assert {path.name for path in base.rglob("*") if path.is_file()} == {"mine", "mine-1.0-0.json"}


def test_only_users_files_stay(stack):
    base, home = stack.directory / "conda", Path.home()
    stack.apply("lib", prefix=str(base), in_place=True)
    stack.apply("lib", prefix=str(stack.directory / "build/pytorch-2.7-py3.12"), in_place=True)
    (home / ".bashrc").write_text("alias l=ls\n")
    config = {"prefix": str(base), "condarc": "{}", "private_condarc": "{}", "micromamba": True}
    configure_base(ModuleCall(config | {"shell_init": "user", "activate": None}, Cache("/none"), False))
    for name in ("managed", "edited"):
        stack.write(f"lib/R/library/{name}/DESCRIPTION", name)
        write_manifest(stack.prefix / "lib/R/library" / name, {})
    stack.apply("app=2")
    stack.write("lib/R/library/edited/notes", "mine")
    user_files = ["conda/envs/mine/conda-meta/history", "wheels/mine.whl", "home/.cache/gpufleet/builds/mine"]
    for path in (stack.directory / name for name in user_files):
        path.parent.mkdir(parents=True)
        path.touch()
    stack.record(base, stack.prefix)

    result = stack.uninstall_as_predicted()
    assert list(result["preserved"]) == [str(base / "envs/mine"), str(stack.directory / "wheels/mine.whl")]
    remaining = {name for name in read_tree(stack.directory) if (stack.directory / name).is_file()}
    backups = {
        f"envs/e.gpufleet-backup/lib/R/library/edited/{name}"
        for name in ("DESCRIPTION", "notes", "gpufleet-manifest.json")
    }
    assert {name for name in remaining if not name.startswith(("store/", "channel/"))} == {
        *user_files,
        *backups,
        "home/.bashrc",
    }
    assert (home / ".bashrc").read_text() == "alias l=ls\n"
    assert not stack.uninstall()["changed"]


@pytest.mark.slow
def test_uninstall_restores_file_tree(tmp_path):
    def list_paths():
        return set(host.run("find /home /etc /opt /var/lib /usr/local -name .ansible -prune -o -print").splitlines())

    def run(playbook, *arguments, fails=False, **variables):
        return run_playbook(
            f"gpufleet.stack.{playbook}", *arguments, inventory=fleet.inventory, vars=variables, fails=fails
        )

    with Fleet() as fleet:
        host, envs = fleet.add("a", user="user"), "/home/user/gpufleet/envs"
        variables = create_releases(tmp_path)
        copy_packages(Channel(tmp_path / "channel"), "python 3.12.*")
        fleet.set(**variables, stack_report_dir=str(tmp_path / "reports"))
        host.run("rm /usr/bin/python3*")  # so that it gets the private Python
        before = list_paths()
        assert "UNPLANNED" not in run("site", stack_envs=[{"name": "old", "packages": ["tool"]}]).output
        host.run(f"echo mine > {envs}/base/notes.txt", user="user")
        fleet.set(**select_release(2))
        for playbook in ("plan", "site"):
            assert f"UNPLANNED - {envs}/old left the inventory" in run(playbook).output
        assert "1 with an environment that left the inventory - a" in run("report").output
        report, schema = (json.loads((tmp_path / f"reports/report{name}.json").read_text()) for name in ("", ".schema"))
        jsonschema.validate(report, schema)
        assert (report["hosts"][0]["unplanned_envs"], report["hosts"][0]["status"]) == ([f"{envs}/old"], "ok")
        assert f"{envs}/old left the inventory" in (tmp_path / "reports/report.html").read_text()

        fleet.set(stack_cuda="0.1")  # no plan is needed
        host.track_writes()
        assert "NOT FINISHED" in run("uninstall", fails=True).output
        predicted = run("uninstall", "--check", "--diff")
        assert host.list_written_paths() == []
        actual = run("uninstall", "--diff", stack_uninstall_confirm=True)
        assert actual.changed == predicted.changed == [("a", "Remove the stack"), ("a", "Remove the private Python")]
        for key in ("diff", "backups", "preserved"):
            assert actual.get_result("Remove the stack")[key] == predicted.get_result("Remove the stack")[key]
        backup = f"{envs}/base.gpufleet-backup"
        assert list_paths() ^ before == {
            "/home/user/.cache",
            "/home/user/gpufleet",
            envs,
            backup,
            f"{backup}/notes.txt",
        }
        assert f"moved your {envs}/base/notes.txt to {backup}/notes.txt" in actual.output

        host.track_writes()
        assert run("uninstall", stack_uninstall_confirm=True).changed == []
        assert host.list_written_paths() == []


@pytest.mark.slow
def test_h2o_service_is_removed():
    def list_paths():
        return set(host.run("find /opt /etc/h2o3* /etc/systemd/system -not -path '*/.*' || true").splitlines())

    with Fleet() as fleet:
        host = fleet.add("a", user="sudoer", memory="2g")
        fleet.set(h2o_version="3.10.4.2", h2o_source="pypi", stack_uninstall_confirm=True)
        before = list_paths()
        run_playbook([{"include_role": {"name": "gpufleet.stack.h2o_service"}}], inventory=fleet.inventory)
        # The history that site.yml would write. The profile h2o-r takes minutes to install.
        plan = {"roles": ["gpufleet.stack.h2o_service"], "conda": {"prefix": "~/gpufleet/conda"}}
        history = {"format": 1, "last": {"plan": plan, "envs": {}}, "previous": None, "attempted": False}
        path = "~/gpufleet/.history/a"
        host.run(f"mkdir -p {path}; echo '{json.dumps(history)}' > {path}/stacks.json", user="sudoer")
        pid = host.run("systemctl show --property=MainPID --value h2o3")

        predicted = run_playbook("gpufleet.stack.uninstall", "--check", "--diff", inventory=fleet.inventory)
        assert host.run("systemctl is-active h2o3") == "active"
        actual = run_playbook("gpufleet.stack.uninstall", "--diff", inventory=fleet.inventory)
        assert actual.get_result("Remove the stack")["diff"] == predicted.get_result("Remove the stack")["diff"]
        assert host.run("systemctl show --property=LoadState --value h2o3") == "not-found"
        host.run(f"test ! -e /proc/{pid} && test -d /var/lib/h2o3")
        assert list_paths() == before
        assert run_playbook("gpufleet.stack.uninstall", inventory=fleet.inventory).changed == []
