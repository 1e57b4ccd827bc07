"""Source builds behind the air gap."""

import json
import re
import zipfile

import pytest
from lab import run_command
from lab.git import commit_all, run_git
from lab.playbook import run_playbook
from lab.projects import (
    BAZEL_BUILD,
    COMPILERS,
    EXTENSION,
    TORCH,
    create_bazel_project,
    create_scm_project,
    create_setuptools_project,
    get_bazel_prefix,
    write_files,
)

pytestmark = pytest.mark.slow

VERIFIED = "PyTorch mock 42 ran a convolution"
OTHER_GCC = '#!/bin/sh\n[ "$1" = --version ] && echo "another gcc" || exec /usr/bin/gcc "$@"\n'

EXTERNALS = """
load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")
load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_file")
load("//:pip.bzl", "pip_package")
git_repository(name = "from_git", remote = "{url}/tens.git", commit = "{commit}")
pip_package(name = "from_pip", wheel = "{url}/ones-1-py3-none-any.whl")
http_file(name = "unchecked", url = "file:///srv/sum.h")
"""
PIP_RULE = """
def _install(context):
    done = context.execute(["python3", "-m", "pip", "install", "--no-index", "--target=.", context.attr.wheel])
    if done.return_code:
        fail(done.stderr)
    context.symlink(Label("//:exports.BUILD"), "BUILD")

pip_package = repository_rule(_install, attrs = {"wheel": attr.string()})
"""


def set_pytorch_profile(fleet):
    options = {"src": write_files(fleet.directory / "torch", TORCH), "prepare_system": False}
    fleet.set(stack_profile="pytorch-source", stack_pytorch="2.6", stack_pytorch_source=options, stack_python="3.12")
    fleet.set(stack_conda={"distribution": "micromamba"})
    return options


def import_answer(host, wheel):
    return host.run(
        f"cd $(mktemp -d); python3 -m zipfile -e {wheel} .; python3 -c 'print(__import__(\"answer\").value)'"
    )


def test_unbuilt_wheel_needs_dependencies(fleet, gap):
    host = fleet.add("a", packages=COMPILERS)
    options = set_pytorch_profile(fleet)
    gap.save_facts()
    assert "only a build can tell its wheel's dependencies" in gap.create_bundle(fails=True).output
    assert not gap.bundle.exists()

    fleet.set(stack_pytorch_source=options | {"dependencies": ["tabulate"]})
    gap.create_bundle()
    assert VERIFIED in gap.run_offline().output
    assert host.run("find /root -name build.log")
    assert not gap.run_offline().changed


def test_bundled_wheel_or_offline_build(fleet, gap):
    hosts = {name: fleet.add(name, packages=COMPILERS) for name in ("connected", "alike", "other")}
    hosts["other"].put(write_files(fleet.directory, {"gcc": OTHER_GCC}) / "gcc", "/usr/local/bin/gcc")
    hosts["other"].run("chmod +x /usr/local/bin/gcc")
    set_pytorch_profile(fleet)
    gap.save_facts()
    run_playbook("site.yml", "--limit=connected", inventory=fleet.inventory)
    gap.create_bundle("--limit=!connected")

    assert VERIFIED in gap.run_offline("--limit=!connected").output
    assert [bool(hosts[name].run("find /root -name build.log")) for name in ("alike", "other")] == [False, True]


def test_bundle_carries_build_requirements(fleet, gap):
    host = fleet.add("a", packages=COMPILERS)
    project = write_files(
        create_setuptools_project(fleet.directory / "project"),
        {"pyproject.toml": "[project]\nname='answer'\nversion='1.0'"},
    )

    def create_task(**options):
        return {"name": "build", "gpufleet.stack.wheel_build": {"src": project, **options}}

    gap.save_facts()
    assert "depend on the version of `python`" in gap.bundle_task(create_task(), fails=True).output
    gap.bundle_task(create_task(bundle={"python": "3.11"}))
    assert import_answer(host, gap.run_task_offline(create_task()).get_result("build")["wheel"]) == "42"


def test_bundle_carries_git_metadata(fleet, gap):
    fleet.add("a")  # without git
    project = create_scm_project(fleet.directory / "project")
    commit_all(project)
    run_git(project, "tag", "v1.0")
    commit = commit_all(project)
    options = {"src": project.as_uri(), "ref": "main", "bundle": {"python": "3.11", "version": "1.1"}}
    task = {"name": "build", "gpufleet.stack.wheel_build": options}

    gap.save_facts()
    gap.bundle_task(task)
    project.rename(fleet.directory / "moved")

    assert f"demo-1.1.dev1+g{commit[:7]}" in gap.run_task_offline(task).get_result("build")["wheel"]


def test_bundle_carries_bazel_repositories(fleet, gap):
    volumes = [f"{get_bazel_prefix()}:/opt/bazel:ro"]
    connected = fleet.add("connected", packages=[*COMPILERS, "git", "python3-pip"], volumes=volumes)
    offline = fleet.add("offline", user="user", packages=COMPILERS, volumes=volumes)  # with neither git nor pip
    connected.run("echo '#define ANSWER (TENS + ONES)' > /srv/sum.h")  # Bazel refuses plain http without a checksum
    served = fleet.directory / "served"
    tens = write_files(fleet.directory / "tens", {"tens.h": "#define TENS 50\n", "BUILD": 'exports_files(["tens.h"])'})
    script = """git init -q; git add .; git -c user.name=Lab -c user.email=lab@localhost commit -qm Tens
                git clone -q --bare . "$0"; git -C "$0" update-server-info; git rev-parse HEAD"""
    commit = run_command("sh", "-ec", script, served / "tens.git", cwd=tens)
    with zipfile.ZipFile(served / "ones-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("ones.h", "#define ONES 7\n")
        wheel.writestr("ones-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: ones\nVersion: 1\n")
        wheel.writestr("ones-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("ones-1.dist-info/RECORD", "")
    web, project = fleet.serve(served), create_bazel_project(fleet.directory / "project")
    labels = ["@from_git//:tens.h", "@from_pip//:ones.h", "@unchecked//file"]
    headers = ["from_git/tens.h", "from_pip/ones.h", "unchecked/file/downloaded"]
    files = {
        "WORKSPACE": (project / "WORKSPACE").read_text() + EXTERNALS.format(url=web.url, commit=commit),
        "BUILD": BAZEL_BUILD.replace('"backend.py"]', f'"backend.py"] + {json.dumps(labels)}'),
        "answer.c": "".join(f'#include "external/{name}"\n' for name in headers) + EXTENSION,
        "pip.bzl": PIP_RULE,
        "exports.BUILD": 'exports_files(["ones.h"])',
    }
    options = {"src": write_files(project, files), "builder": "bazel", "targets": ["//:wheel"]}
    options |= {"bazel": "/opt/bazel/bin/bazel", "java_home": "/opt/bazel/lib/jvm"}
    task = {"name": "build", "gpufleet.stack.wheel_build": options | {"env": {"LD_LIBRARY_PATH": "/opt/bazel/lib"}}}

    gap.save_facts()
    assert "only Bazel can tell" in gap.bundle_task(task, "--limit=offline", fails=True).output
    run_playbook([task], "--limit=connected", inventory=fleet.inventory)
    gap.bundle_task(task, "--limit=offline")
    requests = len(web.requests)
    # Its Python has other packages, so it cannot use the bundled wheel.
    built = gap.run_task_offline(task, "--limit=offline").get_result("build")

    assert (import_answer(offline, built["wheel"]), len(web.requests)) == ("57", requests)
    overridden = re.findall(r"--override_repository=(\w+)", offline.run(f"cat {built['log']}"))
    assert overridden == ["from_git", "from_pip", "unchecked"]
