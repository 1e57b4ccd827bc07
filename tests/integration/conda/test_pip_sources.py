"""Checkouts and git URLs under `pip`, with a real Python, pip and setuptools-scm."""

import os
import sys

import pytest
from lab import get_cached_directory, run_command
from lab.channel import Channel
from lab.conda import build_env_task
from lab.git import GitServer, commit_all, run_git
from lab.projects import create_module_project, create_scm_project, write_files
from lab.tools import copy_packages

PASSWORD = "s3cret-pip-password"


@pytest.fixture
def channel(tmp_path):
    shared = get_cached_directory(
        "channel", ["python only"], lambda path: copy_packages(Channel(path), "python 3.12.*", "pip")
    )
    (tmp_path / "web").mkdir()
    (tmp_path / "web/tiny").symlink_to(shared)
    return tmp_path / "web/tiny"


@pytest.fixture
def index_options():
    def download(directory):
        run_command(
            sys.executable, "-m", "pip", "download", "--dest", directory, "setuptools", "setuptools-scm", "wheel"
        )

    return ["--no-index", f"--find-links {get_cached_directory('wheels', ['setuptools-scm'], download)}"]


def test_checkout_and_git_url(run, index_options, tmp_path):
    checkout = write_files(
        create_scm_project(tmp_path / "checkout"), {".gitignore": ".env", ".env": "KEY=1", "token": ""}
    )
    (checkout / "token").chmod(0o600)
    (checkout / "data").symlink_to("/datasets")
    commit_all(checkout)
    run_git(checkout, "tag", "v1.0")
    commit = commit_all(checkout)
    setup = "from setuptools import setup\nsetup(name='private', version='1', py_modules=['private'])"
    commit_all(
        write_files(create_module_project(tmp_path / "served/private.git"), {"setup.py": setup, "private.py": ""})
    )
    prefix = tmp_path / "env"

    with GitServer(tmp_path / "served", f"me:{PASSWORD}") as server:
        pip = [*index_options, f"-e {checkout}", f"git+http://me:{PASSWORD}@{server.host}/private.git@main"]
        run(
            [
                build_env_task(
                    prefix=prefix, packages=["python=3.12", "pip"], pip=pip, verify=["python -c 'import private, demo'"]
                )
            ]
        )

    version = run_command(prefix / "bin/python", "-c", "import importlib.metadata as m; print(m.version('demo'))")
    assert version.startswith(f"1.1.dev1+g{commit[:7]}")
    [copy] = (prefix / "src").iterdir()
    assert not {".env", ".git", ".git_archival.txt"} & set(os.listdir(copy))
    assert ((copy / "token").stat().st_mode & 0o777, os.readlink(copy / "data")) == (0o600, "/datasets")
    assert server.command_lines and PASSWORD not in str(server.command_lines)
    stored = (path for path in (tmp_path / "store").rglob("*") if path.is_file())
    assert [path for path in stored if PASSWORD.encode() in path.read_bytes()] == []
