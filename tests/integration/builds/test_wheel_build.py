"""wheel_build on this machine: sources, keys and failures."""

import json
import os
import shutil
import signal
import sys
import zipfile
from pathlib import Path

import pytest
from ansible_collections.gpufleet.stack.plugins.plugin_utils._builds.wheel_build import WheelBuild
from lab import run_command
from lab.git import commit_all, run_git
from lab.local_context import create_operation
from lab.projects import create_pep517_project, write_files


def read_build_variables(result):
    with zipfile.ZipFile(result["stored"]) as wheel:
        return json.loads(wheel.read("built_with.json"))


def import_answer(result):
    directory = Path(result["stored"]).parent / "extracted"
    shutil.unpack_archive(result["stored"], directory, "zip")
    return run_command(sys.executable, "-c", "import answer; print(answer.value)", cwd=directory)


def test_key_covers_build_inputs(play_builds, tmp_path):
    create_pep517_project(tmp_path / "project")
    patch = "--- a/answer.c\n+++ b/answer.c\n@@ -4 +4 @@\n-#define ANSWER 42\n+#define ANSWER 9\n"
    write_files(tmp_path, {"nine.patch": patch})
    shutil.copytree(tmp_path / "project", tmp_path / "copy")

    results = play_builds(
        "--diff",
        env={"CFLAGS": "-DANSWER=1"},
        first={},
        same={"src": tmp_path / "copy", "jobs": 1, "scratch": tmp_path / "scratch"},
        flags={"env": {"CFLAGS": "-DANSWER=7"}, "config_settings": {"speed": "high"}},
        patched={"patches": [tmp_path / "nine.patch"]},
        back={},
    )

    assert (results["first"]["changed"], results["first"]["cached"]) == (True, False)
    assert (results["same"]["changed"], results["same"]["cached"]) == (False, True)
    assert [import_answer(results[name]) for name in ("first", "flags", "patched")] == ["42", "7", "9"]
    assert read_build_variables(results["flags"])["settings"] == {"speed": "high"}
    assert (results["back"]["changed"], results["back"]["wheel"]) == (False, results["first"]["wheel"])
    assert Path(results["patched"]["stored"]).parent.name in results["patched"]["diff"]["after"]


def test_corrupt_wheel_and_lost_store(run_builds, tmp_path):
    project = create_pep517_project(tmp_path / "project")
    wheel = Path(run_builds(build={})["build"]["wheel"])
    content = wheel.read_bytes()

    wheel.write_bytes(content[:100])
    repaired = run_builds(build={})["build"]
    assert (repaired["changed"], repaired["cached"], wheel.read_bytes()) == (True, True, content)

    shutil.rmtree(tmp_path / "store")
    write_files(shutil.copytree(project, tmp_path / "edited"), {"README": "new"})
    results = run_builds(unchanged={}, edited={"src": tmp_path / "edited"})
    assert not results["unchanged"]["changed"]
    assert Path(results["unchanged"]["stored"]).read_bytes() == content
    assert not results["edited"]["cached"]


def test_inspection_detects_pending_work(run_builds, wheel_options, host_variables, tmp_path):
    def inspect_host(**options):
        operation = create_operation(WheelBuild, wheel_options | options, host_variables)
        call = operation.build_inspection()
        return operation.inspect(operation.context.call(call.function, call.params))

    project = create_pep517_project(tmp_path / "project")
    assert inspect_host() is None
    assert not (tmp_path / "cache").exists() and not (tmp_path / "wheels").exists()

    built = run_builds(build={})["build"]
    assert (inspect_host()["changed"], inspect_host()["stored"]) == (False, built["stored"])
    assert inspect_host(src=shutil.copytree(project, tmp_path / "copy")) is None  # the manifest lacks this variant
    assert inspect_host(python="/nowhere/python") is None

    write_files(project, {"README": "new"})
    assert inspect_host() is None
    (project / "README").unlink()
    assert inspect_host()
    shutil.rmtree(tmp_path / "store")
    assert inspect_host() is None


@pytest.mark.slow
def test_git_refs_with_mirrored_submodules(play_builds, tmp_path):
    for name, number in (("old", 5), ("new", 6)):
        commit_all(write_files(tmp_path / "mirror" / name, {"number.h": f"#define ANSWER {number}\n"}))
    project = create_pep517_project(tmp_path / "project")
    (project / "answer.c").write_text('#include "vendor/number.h"\n' + (project / "answer.c").read_text())
    run_git(project, "init", "--initial-branch=main")
    run_git(project, "submodule", "add", tmp_path / "mirror/old", "vendor")
    run_git(project, "config", "-f", ".gitmodules", "submodule.vendor.url", "file:///moved/away/old")
    run_git(project, "submodule", "add", tmp_path / "mirror/old", "disabled")
    run_git(project, "config", "-f", ".gitmodules", "submodule.disabled.update", "none")
    tagged = commit_all(project)
    run_git(project, "tag", "-am", "Release", "v1.0")
    run_git(project / "vendor", "fetch", tmp_path / "mirror/new")
    run_git(project / "vendor", "checkout", "FETCH_HEAD")
    run_git(project, "config", "-f", ".gitmodules", "submodule.vendor.url", "../mirror/new")
    commit_all(project)

    mirrors = {"stack_mirrors": {"file:///moved/away": (tmp_path / "mirror").as_uri()}}
    url = project.as_uri()
    results = play_builds(
        variables=mirrors,
        tag={"src": url, "ref": "v1.0"},
        by_commit={"src": url, "ref": tagged},
        branch={"src": url, "ref": "main"},
        typo={"src": url, "ref": "mian"},
    )
    assert [import_answer(results[name]) for name in ("tag", "by_commit", "branch")] == ["5", "5", "6"]
    assert read_build_variables(results["tag"])["SETUPTOOLS_SCM_PRETEND_VERSION"] == "1.0"
    assert "no such ref" in results["typo"]["msg"]

    commit_all(write_files(project, {"README": "new"}))
    assert play_builds(variables={"stack_offline": True}, branch={"src": url, "ref": "main"})["branch"]["cached"]
    assert not play_builds(branch={"src": url, "ref": "main"})["branch"]["cached"]
    shutil.rmtree(project)
    unreachable = play_builds(branch={"src": url, "ref": "main"})
    assert not unreachable["branch"]["changed"] and "for ref='main'" in unreachable["output"]


def test_failures_name_their_cause(run_builds, tmp_path):
    noise = "subprocess.call('gcc -c answer.c; seq 500; echo make: giving up', shell=True); sys.exit(2)"
    write_files(create_pep517_project(tmp_path / "project", noise), {"answer.c": "int x = oops;\n"})
    create_pep517_project(
        tmp_path / "truncated", "return open(directory + '/answer-1.0-py3-none-any.whl', 'w').write('PK')"
    )
    create_pep517_project(tmp_path / "slow", "time.sleep(60)")
    create_pep517_project(tmp_path / "prompts", "input('Accept?')")
    archive = shutil.make_archive(tmp_path / "answer", "gztar", tmp_path, "project")

    results = run_builds(
        error={"src": archive},
        truncated={"src": tmp_path / "truncated"},
        slow={"src": tmp_path / "slow", "time_limit": 1},
        prompts={"src": tmp_path / "prompts"},
        checksum={"src": archive, "checksum": "sha256:" + "0" * 64},
        memory={"min_memory_mb": 1 << 30},
        disk={"min_disk_mb": 1 << 40},
        python={"python": "/nowhere/python"},
        unconfigured={"configure": ["sh", "-c", "echo CUDA=0 > answers"], "expect": {"answers": ["CUDA=1"]}},
    )

    expected = {
        "error": "answer.c:1:9: error:",
        "truncated": "it is truncated",
        "slow": "time_limit=1 seconds",
        "prompts": "EOFError",
        "checksum": "its sha256 is",
        "memory": "min_memory_mb=1073741824, but",
        "disk": "min_disk_mb=1099511627776, but",
        "python": "python=/nowhere/python is not a working",
        "unconfigured": "answers does not contain CUDA=1",
    }
    for name, message in expected.items():
        assert message in results[name]["msg"], name
    assert results["error"]["log"] in results["error"]["msg"]
    assert "giving up" in Path(results["error"]["log"]).read_text()
    assert not (tmp_path / "store/refs/builds").exists()
    assert not (tmp_path / "wheels").exists()


def test_killed_job_is_restarted(run_builds, tmp_path):
    kill_once = f"""
        if not os.path.exists('{tmp_path}/killed'):
            open('{tmp_path}/killed', 'w')
            return os.kill(os.getppid(), {signal.SIGKILL:d})
    """
    create_pep517_project(tmp_path / "project", kill_once)
    results = run_builds(lost={}, again={})
    assert "The build was lost" in results["lost"]["msg"]
    assert import_answer(results["again"]) == "42"


def test_prebuilt_wheel_needs_matching_tags(run_builds, tmp_path):
    matching, foreign = tmp_path / "answer-1.0-py3-none-any.whl", tmp_path / "answer-1.0-cp36-cp36m-linux_ppc64le.whl"
    for path in (matching, foreign):
        zipfile.ZipFile(path, "w").close()
    results = run_builds(matching={"src": matching}, again={"src": matching}, foreign={"src": foreign})
    assert Path(results["matching"]["wheel"]).read_bytes() == matching.read_bytes()
    assert not results["again"]["changed"]
    assert "it is not for Python" in results["foreign"]["msg"]
    assert not (tmp_path / "cache/builds").exists() or not os.listdir(tmp_path / "cache/builds")
