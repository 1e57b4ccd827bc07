"""The main job runs outside the checkout, after each way of installing the collection."""

import posixpath
import re
import shlex
import sys
import tarfile
import zipfile

import pytest
from lab import run_command
from lab.checkout import create_checkout
from lab.playbook import run_playbook
from lab.releases import create_releases

VERIFIED = "app passed - app 1.0"
RUNTIME_PATHS = ("meta", "playbooks", "plugins", "roles", "requirements.txt")
ARCHIVE_PATHS = (*RUNTIME_PATHS, "docs", "examples", ".ansible-lint", "COPYING", ":(glob)*.md")
# Pages link to these, which work only in a checkout.
CHECKOUT_ONLY_PATHS = ("inventory/", "tests/", "benchmarks/", "execution-environment.yml")
# What the make targets and the README's commands leave in a checkout.
GENERATED_PATHS = (
    ".ansible/.lock",
    ".venv-galaxy/ready",
    "build/logs/lint.log",
    "facts/gpu1.json",
    "fleet.tar",
    "fleet.yml",
    "plugins/modules/__pycache__/conda_env.pyc",
    "reports/report.json",
)


@pytest.fixture
def repository(tmp_path):
    directory = create_checkout(tmp_path / "repository")
    for name in GENERATED_PATHS:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()
    return directory


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def site(tmp_path, home):
    variables = create_releases(tmp_path) | {"stack_root": home / "gpufleet", "stack_cache_dir": home / "cache"}
    env = {"HOME": home, "PYTHONPATH": ""}
    return lambda **options: run_playbook("gpufleet.stack.site", vars=variables, env=env, cwd=home, **options)


def create_venv(directory, requirement):
    run_command(sys.executable, "-m", "venv", "--without-pip", directory)
    run_command(sys.executable, "-m", "pip", "--python", directory, "install", "--no-compile", "pip", requirement)
    return directory / "bin"


def galaxy_install(source, home):
    run_command("env", f"HOME={home}", "ansible-galaxy", "collection", "install", source, cwd=home)


def build_archive(repository, output_directory):
    run_command("ansible-galaxy", "collection", "build", "--output-path", output_directory, cwd=repository)
    [archive] = output_directory.glob("gpufleet-stack-*.tar.gz")
    return archive


def list_tracked_files(repository, *pathspecs):
    return set(run_command("git", "ls-files", "--", *pathspecs, cwd=repository).splitlines())


def list_tar_files(path):
    with tarfile.open(path) as archive:
        return {member.name for member in archive if not member.isdir()}


def test_archive_contents(repository, tmp_path):
    names = list_tar_files(build_archive(repository, tmp_path))
    assert names == list_tracked_files(repository, *ARCHIVE_PATHS) | {"FILES.json", "MANIFEST.json"}
    link_targets = {
        posixpath.normpath(posixpath.join(posixpath.dirname(name), target))
        for name in names
        if name.endswith(".md")
        for target in re.findall(r"\]\(([\w./-]+\.\w+)[)#]", (repository / name).read_text())
    }
    assert "docs/reference/collection/index.rst" in link_targets
    assert {target for target in link_targets - names if not target.startswith(CHECKOUT_ONLY_PATHS)} == set()


def test_sdist_and_wheel_contents(repository, tmp_path):
    run_command(
        "uv", "build", "--python", sys.executable, "--out-dir", tmp_path, repository
    )  # the wheel from the sdist
    [sdist], [wheel] = tmp_path.glob("*.tar.gz"), tmp_path.glob("*.whl")
    sdist_names = {name.partition("/")[2] for name in list_tar_files(sdist)}
    assert sdist_names == list_tracked_files(repository, ":!collections") | {"PKG-INFO"}
    with zipfile.ZipFile(wheel) as archive:
        wheel_names = {name for name in archive.namelist() if ".dist-info/" not in name}
    expected_names = list_tracked_files(repository, *RUNTIME_PATHS, "galaxy.yml")
    assert wheel_names == {f"ansible_collections/gpufleet/stack/{name}" for name in expected_names}


def test_pip_from_a_wheel(repository, site, tmp_path):
    run_command(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
    [wheel] = tmp_path.glob("gpufleet_stack-*.whl")
    assert VERIFIED in site(bin=create_venv(tmp_path / "venv", wheel)).output


@pytest.mark.slow
def test_pip_from_a_git_url(repository, site, tmp_path):
    assert VERIFIED in site(bin=create_venv(tmp_path / "venv", f"git+{repository.as_uri()}")).output


def test_galaxy_from_a_git_url(repository, site, home):
    galaxy_install(f"git+{repository.as_uri()}", home)
    assert VERIFIED in site().output


@pytest.mark.slow
def test_galaxy_from_an_archive(repository, site, home, tmp_path):
    galaxy_install(build_archive(repository, tmp_path), home)
    assert VERIFIED in site().output
    dependencies = run_command("ansible-builder", "introspect", home / ".ansible/collections")
    assert "py-rattler" in dependencies
    assert "openssh-clients" in dependencies


@pytest.mark.slow
def test_missing_library_names_fix(repository, site, home, tmp_path):
    galaxy_install(build_archive(repository, tmp_path), home)
    bare = create_venv(tmp_path / "venv", "ansible-core")

    [failure] = [result["msg"] for result in site(bin=bare, fails=True).get_results() if result["failed"]]
    assert "The controller lacks a library" in failure
    assert not (home / "gpufleet").exists()

    run_command(*shlex.split(failure.partition("Run: ")[2]))
    assert VERIFIED in site(bin=bare).output
