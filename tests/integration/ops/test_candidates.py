"""Under a plan, a generation goes into service only after the checks have passed in it."""

import pytest
from lab import run_command
from lab.channel import Channel
from lab.fleet import Fleet
from lab.playbook import run_playbook
from lab.releases import create_releases, get_states, select_release

MOCK_RSCRIPT = """#!/bin/sh
echo R $({app}) >> {log}
printf '@gpufleet %s\\n' 'version 4.4.0' 'home {log}.home' 'target {log}.home/library'
"""


@pytest.mark.slow
def test_failed_check_leaves_previous_generation(local, tmp_path):
    app = tmp_path / "a/envs/base/bin/app"
    local("site.yml", "a", vars=select_release(1, "other"))
    (tmp_path / "app.sh").write_text(f"{app} >> {tmp_path}/in-service\n" + (tmp_path / "app.sh").read_text())
    failed = local("site.yml", "a", vars=select_release(3), fails=True)
    assert "illegal instruction" in failed.output and "is in service" in failed.output
    assert run_command(app) == "1.0"
    assert not local("site.yml", "a", vars=select_release(1, "other")).changed

    assert "app 2.0" in local("site.yml", "a", vars=select_release(2)).output
    assert (tmp_path / "in-service").read_text().split() == ["1.0"] * 3
    assert (run_command(app), app.with_name("other").exists()) == ("2.0", False)
    assert len(list(tmp_path.glob("a/envs/.base.gpufleet/*/bin"))) == 2


@pytest.mark.slow
def test_check_mode_predicts_collection(local, tmp_path):
    generations = []
    for variables in (select_release(1), select_release(2), select_release(4)):
        local("site.yml", "a", vars=variables)
        generations.append((tmp_path / "a/envs/base").resolve())
    for index in (0, 1):  # the history retains the second
        (generations[index] / f"late-{index}").touch()
    predicted, actual = (local("site.yml", "a", *flags, vars=select_release(4, "other")) for flags in (["--check"], []))
    backups = actual.get_result("Run the checks")["backups"]
    assert list(backups) == [f"{tmp_path}/a/envs/base/late-0"]
    assert predicted.get_result("Install the environment base")["backups"] == backups


@pytest.mark.slow
def test_canary_changes_only_itself_on_shared_root(tmp_path):
    activate = "CONDA_PREFIX=/data/envs/base; PATH=$CONDA_PREFIX/bin:$PATH; . $CONDA_PREFIX/etc/conda/activate.d/*"

    def upgrade(number, *arguments, fails=False):
        options = {"inventory": fleet.inventory, "vars": select_release(number), "fails": fails}
        states = get_states(run_playbook("playbooks/upgrade.yml", *arguments, **options))
        versions = [host.run(f"{activate}; app") for host in fleet.hosts.values()]
        return states, versions, run_command(tmp_path / "export/envs/base/bin/app")

    with Fleet() as fleet:
        (tmp_path / "export").mkdir()
        for name in "ab":
            fleet.add(name, volumes=[f"{tmp_path}/export:/data"])
        fleet.set(**create_releases(tmp_path), stack_root="/data")
        run_playbook("site.yml", inventory=fleet.inventory)
        assert upgrade(3, fails=True) == ({"a": "put_back", "b": "waiting"}, ["1.0", "1.0"], "1.0")
        assert upgrade(2, "--limit", "a") == ({"a": "upgraded"}, ["2.0", "1.0"], "1.0")
        assert upgrade(2) == ({"a": "current", "b": "upgraded"}, ["2.0", "2.0"], "2.0")


@pytest.mark.slow
def test_candidate_is_checked_before_r_installs(local, tmp_path):
    """The mocks of R and Python log the version of `app` that is in service when they run."""
    base, tools, log = tmp_path / "a/envs/base", tmp_path / "a/envs/tools", tmp_path / "log"
    channel = Channel(tmp_path / "channel")
    channel.add("r-base", "4.4", files={"bin/Rscript": MOCK_RSCRIPT.format(log=log, app=base / "bin/app")})
    for version, status in (("1.0", 0), ("2.0", 0), ("3.0", 1)):
        script = f"""#!/bin/sh\necho science $({base}/bin/app) >> {log}; echo '{{"summary": "ok"}}'; exit {status}\n"""
        channel.add("numpy", version, files={"bin/python": script})

    def run(playbook, app, numpy, tool_release=1, fails=False):
        log.write_text("")
        variables = select_release(app, f"numpy={numpy}") | {
            "stack_r": {"version": "4.4"},
            "stack_env_options": {"verify": ["true"]},  # with these, the environment is pending in every run
            "stack_envs": [{"name": "tools", "packages": [f"app={tool_release}"]}],
        }
        return local(playbook, "a", vars=variables, fails=fails)

    def list_versions():
        return [run_command(prefix / "bin/app") for prefix in (base, tools)]

    run("site.yml", 1, 1)
    failed = run("site.yml", 2, 3, tool_release=2, fails=True)
    assert (list_versions(), "is in service" in failed.output) == (["1.0", "1.0"], True)

    run("site.yml", 2, 2, tool_release=2)
    calls = [line for line in log.read_text().splitlines() if line != "R 1.0"]  # that one is the inspection
    assert (calls, list_versions()) == (["science 1.0", "R 2.0"], ["2.0", "2.0"])
    assert run("site.yml", 2, 2, tool_release=2).get_result("Check the environment before R")["skipped"]

    assert get_states(run("playbooks/upgrade.yml", 4, 3, tool_release=2, fails=True)) == {"a": "put_back"}
    assert ("4.0" in log.read_text(), list_versions()) == (False, ["2.0", "2.0"])
    assert "stack_retry_rejected" in run("playbooks/upgrade.yml", 4, 3, tool_release=2, fails=True).output
    assert "science" not in log.read_text()  # the rejected versions were not tried again


@pytest.mark.slow
def test_check_mode_names_unplanned_environment(local, tmp_path):
    local("site.yml", "a", vars={"stack_envs": [{"name": "old", "packages": ["tool"]}]})
    assert f"UNPLANNED - {tmp_path}/a/envs/old left the inventory" in local("site.yml", "a", "--check").output
