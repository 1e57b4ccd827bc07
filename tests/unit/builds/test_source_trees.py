"""Source trees on a build host: their extraction, their git metadata and their removal."""

import shutil
import stat
import zipfile

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._builds.git_metadata import create_stub_repository
from ansible_collections.gpufleet.stack.plugins.module_utils._builds.job import Job
from ansible_collections.gpufleet.stack.plugins.module_utils._builds.source_trees import extract_tar, extract_zip
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._fetch.git.metadata import add_metadata
from ansible_collections.gpufleet.stack.plugins.plugin_utils._fetch.git.repository import Repository
from ansible_collections.gpufleet.stack.plugins.plugin_utils._fetch.mirrors import Mirrors
from ansible_collections.gpufleet.stack.plugins.plugin_utils._fetch.source_directory import SourceDirectory, pack_files
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore
from lab.git import commit_all, run_git
from lab.mounts import in_mount_namespace, mount
from lab.projects import build_with_pip, create_scm_project, write_files


def copy_to_host(project, tmp_path):
    store, directory = ArtifactStore(Settings(tmp_path / "store", Mirrors({}))), SourceDirectory.scan(project)
    archive = directory.store_archive(store, directory.compute_digest())
    extract_tar(store.path(add_metadata(store, archive, directory.read_git_metadata(store))), tmp_path / "host")
    return tmp_path / "host"


@pytest.mark.parametrize("commit_count", [1, 3])
def test_stub_repository_without_tags(tmp_path, commit_count):
    project = create_scm_project(tmp_path / "project")
    for _ in range(commit_count):
        commit_all(project)
    run_git(project, "checkout", "--detach")
    copy = copy_to_host(project, tmp_path)

    with create_stub_repository(copy):
        for command in ("describe --always --dirty", "rev-list --count HEAD", "log -1 --format=%H%cI"):
            assert run_git(copy, *command.split()) == run_git(project, *command.split())


def test_stub_repository_after_merge(tmp_path):
    project = create_scm_project(tmp_path / "project")
    commit_all(project)
    run_git(project, "tag", "-am", "Release", "v1.0")
    run_git(project, "checkout", "-b", "feature")
    commit_all(write_files(project, {"feature": ""}))
    run_git(project, "tag", "nightly")
    run_git(project, "checkout", "main")
    commit_all(project)
    run_git(project, "merge", "feature")
    copy = copy_to_host(project, tmp_path)

    with create_stub_repository(copy):
        for command in ("describe --long", "describe --tags --dirty", "symbolic-ref HEAD"):
            assert run_git(copy, *command.split()) == run_git(project, *command.split())


def test_host_without_git(tmp_path, monkeypatch):
    project = write_files(
        create_scm_project(tmp_path / "project"), {"MANIFEST.in": "exclude demo/notes", "demo/notes": ""}
    )
    commit_all(project)
    run_git(project, "tag", "v1.0")
    commit_all(project)
    copy, expected = copy_to_host(project, tmp_path), build_with_pip(project)
    monkeypatch.setenv("PATH", "/nonexistent")
    assert not shutil.which("git")

    with create_stub_repository(copy):
        assert build_with_pip(copy) == expected
    assert (copy / "MANIFEST.in").read_text() == "exclude demo/notes"


@pytest.mark.parametrize("name", ["link/file", "../outside/file"])
def test_zip_cannot_write_outside(tmp_path, name):
    (tmp_path / "outside").mkdir()
    link = zipfile.ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with zipfile.ZipFile(tmp_path / "source.zip", "w") as archive:
        archive.writestr(link, "../outside")
        archive.writestr(name, "")

    with pytest.raises(StackError, match="Invalid path"):
        extract_zip(tmp_path / "source.zip", tmp_path / "source")
    assert not (tmp_path / "outside/file").exists()


@in_mount_namespace
def test_cleanup_does_not_cross_mount(tmp_path):
    job, dataset = Job(tmp_path / "job"), write_files(tmp_path / "dataset", {"table.csv": ""})
    write_files(job.work_directory, {"source/setup.py": ""})
    mount(job.work_directory / "source/data", dataset)

    job.clean_up()

    assert (dataset / "table.csv").exists() and not (job.work_directory / "source/setup.py").exists()


@pytest.mark.parametrize("has_build_outputs", [False, True])
def test_export_of_first_release_opens_offline(tmp_path, has_build_outputs):
    files = {"setup.py": "", **({"build/lib/old.py": ""} if has_build_outputs else {})}
    tree, commit = write_files(tmp_path / "tree", files), "a" * 40
    pack_files(tree, sorted(tree / name for name in files), tmp_path / "source.tar")
    store = ArtifactStore(Settings(tmp_path / "store", Mirrors({}), offline=True))
    store.put_value("sources", commit, store.add(tmp_path / "source.tar"))
    repository = Repository(store, "file:///unreachable")

    extract_tar(store.path(repository.export_commit(commit)), tmp_path / "host")

    assert [path.name for path in (tmp_path / "host").iterdir()] == ["setup.py"]
    assert repository.inspect_commit(commit)["matches_old_export"] != has_build_outputs
