"""wheel_build reads git repositories that need credentials, configuration or Git LFS."""

import os
from urllib.parse import quote

import pytest
from lab.git import GitServer, add_submodule, commit_all, run_git
from lab.projects import create_module_project, read_wheel, write_files
from lab.tools import get_tool_prefix

PASSWORD = "s3cret/git+password"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 10\n"
LFS_ATTRIBUTES = {".gitattributes": "demo.py filter=lfs diff=lfs merge=lfs -text\n"}
NO_GIT_CONFIG = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}


def create_superproject(directory, submodule_url):
    """Create demo.git, whose module is a symlink into the submodule kernels.git."""
    commit_all(write_files(directory / "kernels.git", {"kernel.py": "VALUE = 7\n"}))
    project = create_module_project(directory / "demo.git")
    (project / "demo.py").unlink()
    (project / "demo.py").symlink_to("kernels/kernel.py")
    add_submodule(project, directory / "kernels.git", "kernels", submodule_url)
    commit_all(project)


def read_module(result):
    assert not result.get("failed"), result["msg"]
    return read_wheel(result["wheel"])[1]["demo.py"]


@pytest.fixture
def server(tmp_path):
    create_superproject(tmp_path / "served", "../kernels.git")
    with GitServer(tmp_path / "served", f"me:{PASSWORD}") as server:
        yield server


def test_credentials_reach_relative_submodule(play_builds, server):
    result = play_builds(build={"src": f"http://me:{quote(PASSWORD, safe='')}@{server.host}/demo.git"})["build"]
    assert read_module(result) == b"VALUE = 7\n"


def test_git_credentials_do_not_leak(play_builds, server, tmp_path):
    write_files(tmp_path, {"gitconfig": f"[credential]\nhelper = store --file {tmp_path}/saved-credentials\n"})
    password = "{{ lookup('env', 'VALUE') }}"  # Ansible prints the lines of a failed task
    results = play_builds(
        env={"GIT_CONFIG_GLOBAL": tmp_path / "gitconfig", "VALUE": PASSWORD},
        variables={"stack_mirrors": {"file:///moved": f"http://me:{password}@{server.host}"}},
        unescaped={"src": f"http://me:{password}@{server.host}/demo.git"},
        mirrored={"src": "file:///moved/demo.git"},
        rejected={"src": f"http://me:wrong-{password}@{server.host}/demo.git", "ref": "other"},
        query={"src": f"http://{server.host}/demo.git?token={password}"},
    )

    assert server.command_lines and "s3cret" not in str([server.command_lines, results])
    assert [path for path in tmp_path.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()] == []
    assert read_module(results["unescaped"]) == read_module(results["mirrored"]) == b"VALUE = 7\n"
    assert "Authentication failed" in results["rejected"]["msg"]
    assert "query string" in results["query"]["msg"]


def test_git_config_from_environment(play_builds, tmp_path):
    create_superproject(tmp_path / "served", "file:///moved/kernels.git")
    env = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": f"url.file://{tmp_path}/served/.insteadOf"}
    env |= {"GIT_CONFIG_VALUE_0": "file:///moved/", "GIT_DIR": tmp_path / "served/kernels.git/.git"}
    assert read_module(play_builds(env=env, build={"src": "file:///moved/demo.git"})["build"]) == b"VALUE = 7\n"


def test_lfs_pointer_is_rejected(play_builds, tmp_path):
    project = write_files(create_module_project(tmp_path / "project", LFS_POINTER), LFS_ATTRIBUTES)
    commit_all(project, env=os.environ | NO_GIT_CONFIG)

    results = play_builds(env=NO_GIT_CONFIG, commit={"ref": "main"}, directory={})

    assert "Install git-lfs" in results["commit"].get("msg", "")
    assert "git lfs pull" in results["directory"].get("msg", "")
    assert not (tmp_path / "store/blobs").exists()


def test_lfs_content_is_built(play_builds, tmp_path):
    env = {
        "PATH": f"{get_tool_prefix('git-lfs')}/bin:{os.environ['PATH']}",
        "GIT_CONFIG_GLOBAL": str(tmp_path / "config"),
    }
    run_git(tmp_path, "lfs", "install", "--skip-repo", env=env)
    project = write_files(create_module_project(tmp_path / "project"), LFS_ATTRIBUTES)
    commit_all(project, env=env)

    assert run_git(project, "show", "HEAD:demo.py").startswith("version https://git-lfs")
    assert read_module(play_builds(env=env, build={"src": project.as_uri()})["build"]) == b"VALUE = 1\n"


def test_check_mode_does_not_move_ref(play_builds, tmp_path):
    project = create_module_project(tmp_path / "project")
    commit_all(project)
    play_builds(build={"ref": "main"})
    commit_all(create_module_project(project, "VALUE = 2\n"))

    assert play_builds("--check", build={"ref": "main"})["build"]["changed"]

    result = play_builds(variables={"stack_offline": True}, build={"ref": "main"})["build"]
    assert (read_module(result), result["changed"]) == (b"VALUE = 1\n", False)
