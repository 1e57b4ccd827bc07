"""wheel_build must give the wheel that `pip wheel` gives for the same source."""

import os
import shutil
import time
from pathlib import Path

import pytest
from lab import run_command
from lab.git import commit_all, run_git
from lab.projects import (
    build_with_pip,
    create_module_project,
    create_scm_project,
    get_build_python,
    read_wheel,
    write_files,
)

# Like Cython, it regenerates its output only if the input is newer.
GENERATING_SETUP = """
import os, shutil
from setuptools import setup
if os.path.getmtime("demo.in") > os.path.getmtime("demo.py"):
    shutil.copyfile("demo.in", "demo.py")
setup(name="demo", version="1.0", py_modules=["demo"])
"""
HATCH_PROJECT = """
[build-system]
requires = ["hatchling", "hatch-vcs"]
build-backend = "hatchling.build"
[project]
name = "demo"
dynamic = ["version"]
[tool.hatch.version]
source = "vcs"
"""


@pytest.fixture
def build_wheels(run_builds):
    """Return the `read_wheel` of each task, or its error message."""

    def build_wheels(run=run_builds, **tasks):
        results = run(**{name: {"python": get_build_python(), **options} for name, options in tasks.items()})
        return {name: results[name].get("msg") or read_wheel(results[name]["wheel"]) for name in tasks}

    return build_wheels


def edit_later(path, text):
    path.write_text(text)
    os.utime(path, (time.time() + 5,) * 2)


def test_stale_build_outputs(build_wheels, tmp_path):
    built = create_module_project(tmp_path / "built")
    run_command(get_build_python(), "setup.py", "build", cwd=built)
    edit_later(built / "demo.py", "VALUE = 2\n")
    generated = write_files(tmp_path / "generated", {"setup.py": GENERATING_SETUP, "demo.py": "VALUE = 1\n"})
    edit_later(generated / "demo.in", "VALUE = 2\n")

    actual = build_wheels(built={"src": built}, generated={"src": generated})

    assert actual == {"built": build_with_pip(built), "generated": build_with_pip(generated)}
    assert actual["built"][1] == actual["generated"][1] == {"demo.py": b"VALUE = 2\n"}


@pytest.mark.slow
def test_version_from_git_ref(build_wheels, play_builds, tmp_path):
    project = create_scm_project(tmp_path / "project", 'fallback_version = "0.0.0"')
    commit_all(project)
    run_git(project, "tag", "-am", "Release", "v1.0")
    pinned = commit_all(project)
    commit_all(project)
    url = project.as_uri()
    tasks = {ref: {"src": url, "ref": ref} for ref in ("main", "v1.0", pinned)}

    assert build_wheels(play_builds, **tasks) == {ref: build_with_pip(f"git+{url}@{ref}") for ref in tasks}

    run_git(project, "tag", "v2.0")
    files = {"demo/__init__.py": b"", "demo/table.csv": b"1,2\n"}
    assert build_wheels(play_builds, main=tasks["main"])["main"] == ("demo-2.0-py3-none-any.whl", files)


def test_version_from_checkout(build_wheels, tmp_path):
    dirty = create_scm_project(tmp_path / "dirty", 'git_describe_command = "git describe --dirty --long --match v*"')
    hatch = write_files(tmp_path / "hatch", {"pyproject.toml": HATCH_PROJECT, "demo.py": ""})
    nested = create_scm_project(tmp_path / "monorepo/libs/demo", 'root = "../.."')
    for repository in (dirty, hatch, tmp_path / "monorepo"):
        commit_all(repository)
        run_git(repository, "tag", "-am", "Release", "v1.0")
        commit_all(repository)
    run_git(dirty, "tag", "-am", "Another product", "other-7.0")
    write_files(dirty, {"demo/table.csv": "3,4\n"})
    write_files(tmp_path / "monorepo", {"NOTICE": "Shared"})
    (nested / "demo/NOTICE").symlink_to("../../../NOTICE")
    commit_all(tmp_path / "monorepo")

    actual = build_wheels(dirty={"src": dirty}, hatch={"src": hatch}, nested={"src": nested})

    assert actual == {"dirty": build_with_pip(dirty), "hatch": build_with_pip(hatch), "nested": build_with_pip(nested)}


def test_zip_symlink(build_wheels, tmp_path):
    project = write_files(create_module_project(tmp_path / "project"), {"real.py": "VALUE = 3\n"})
    (project / "demo.py").unlink()
    (project / "demo.py").symlink_to("real.py")
    commit_all(project)
    run_git(project, "archive", "--prefix=demo/", "--output", tmp_path / "demo.zip", "HEAD")

    assert build_wheels(zipped={"src": tmp_path / "demo.zip"})["zipped"] == build_with_pip(project)


def test_default_backend(build_wheels, tmp_path):
    legacy = create_module_project(tmp_path / "legacy")
    modern = write_files(
        tmp_path / "modern", {"pyproject.toml": "[project]\nname = 'demo'\nversion = '1'", "demo.py": ""}
    )
    setting = "--python-tag=py39"

    actual = build_wheels(
        legacy={"src": legacy, "config_settings": {"--build-option": setting}}, modern={"src": modern}
    )

    expected = build_with_pip(legacy, f"--config-settings=--build-option={setting}")
    assert actual == {"legacy": expected, "modern": build_with_pip(modern)}
    assert expected[0] == "demo-1.0-py39-none-any.whl"


def test_inapplicable_options_fail(run_builds, tmp_path):
    project = create_module_project(tmp_path / "project")
    outside = write_files(tmp_path / "datasets", {"table.csv": "1"})
    (project / "data").symlink_to(outside)
    wheel = Path(shutil.make_archive(tmp_path / "demo", "zip", outside)).rename(tmp_path / "demo-1-py3-none-any.whl")

    def edit(files, find="1"):
        return {"edits": [{"files": files, "find": find, "replace": "2"}]}

    cases = {
        "a glob that matches a file": edit("dmeo.py"),
        "outside the source directory": edit("data/*.csv"),
        "relative to the source": edit("../*"),
        "Invalid edits.find": edit("demo.py", "("),
        "Cannot use config_settings": {"config_settings": {"a": "b"}, "args": ["build"]},
        "finished artifact": {"src": wheel, **edit("demo.py")},
    }
    results = run_builds(**cases)

    assert [expected for expected in cases if expected not in results[expected].get("msg", "")] == []
    assert (outside / "table.csv").read_text() == "1"
