"""r_packages on conda-forge's R and a CRAN mirror on loopback, compared with `install.packages`."""

import io
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zipfile

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from lab import run_command
from lab.cran import CranMirror, build_r_package
from lab.mounts import in_mount_namespace, mount
from lab.playbook import run_playbook
from lab.r import RHost, create_r_environment, read_versions
from lab.server import Server

LOCAL_PYTHON = {"ansible_python_interpreter": sys.executable}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("r") / "env"
    create_r_environment(prefix)
    yield prefix
    shutil.rmtree(prefix)


@pytest.fixture
def mirror(tmp_path):
    return CranMirror(tmp_path / "cran")


@pytest.fixture
def host(prefix, tmp_path, monkeypatch):
    def list_entries():
        return {*prefix.glob("lib/R/library/*"), *prefix.glob("conda-meta/*")}

    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", f"{prefix}/bin", prepend=":")
    original = list_entries()
    with Server(tmp_path / "cran") as server:
        yield RHost(prefix, tmp_path, server.url)
    run_command("rm", "-rf", *(list_entries() - original))


@pytest.fixture
def personal_library(tmp_path):
    return tmp_path / f"home/R/{os.uname().machine}-conda-linux-gnu-library/4.5"


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def add_blocking_version(mirror, name, version, pid_file):
    """Its first build writes its PID to `pid_file` and blocks. Later builds fail."""
    code = f"if (file.exists('{pid_file}')) stop('does not build')\n"
    code += f"writeLines(as.character(Sys.getpid()), '{pid_file}.new'); file.rename('{pid_file}.new', '{pid_file}')\n"
    mirror.add(name, version, {"R/block.R": code + "Sys.sleep(120)\n"})


def kill_build(pid_file):
    os.killpg(os.getpgid(int(pid_file.read_text())), signal.SIGKILL)


def add_provider_and_consumer(mirror, provider_version):
    mirror.add("provider", provider_version, {"inst/include/provider.h": f"#define ABI {provider_version[0]}\n"})
    files = {
        "src/abi.c": "#include <provider.h>\nvoid get_abi(int *result) { *result = ABI; }\n",
        "R/abi.R": "get_abi <- function() .C('get_abi', 0L, PACKAGE = 'consumer')[[1]]\n",
        "NAMESPACE": "useDynLib(consumer)\n",
    }
    mirror.add("consumer", "1.0", files, LinkingTo="provider")


def test_matches_install_packages(tmp_path, host, mirror):
    for name in ("outdated", "sufficient"):
        mirror.add(name, "1.0")
    host.install_with_r(["outdated", "sufficient"], host.library)
    for name in ("outdated", "sufficient", "suggested"):
        mirror.add(name, "2.0")
    mirror.add("headers", "1.0-9", path="Older")
    mirror.add("headers", "1.0-10", path="Old", Depends="R (>= 4.0)")
    mirror.add("headers", "2.0", Depends="R (>= 99.0)")
    fields = {"Depends": "sufficient", "Imports": "outdated (>= 1.5)", "LinkingTo": "headers", "Suggests": "suggested"}
    mirror.add("top", "1.0", **fields)
    (mirror.contrib / "PACKAGES.gz").unlink()

    host.install_with_r(["top"], tmp_path / "reference")
    expected = read_versions(host.library) | read_versions(tmp_path / "reference")
    assert expected == {"top": "1.0", "headers": "1.0-10", "outdated": "2.0", "sufficient": "1.0"}
    result = host.run_task("top")
    assert read_versions(host.library) == expected
    assert read_versions(host.library / ".gpufleet") == {"outdated.gpufleet-backup": "1.0"}
    assert "outdated.gpufleet-backup" in result["warnings"][0]
    assert not host.is_pending("top")


def test_personal_library_is_preserved(tmp_path, host, mirror, personal_library):
    mirror.add("dep", "1.0")
    host.install_with_r(["dep"], personal_library)
    mirror.add("dep", "2.0")
    mirror.add("top", "1.0", Imports="dep")
    task = {"name": "install", "gpufleet.stack.r_packages": {"rscript": host.rscript, "packages": ["top", "dep=2.0"]}}
    variables = {**LOCAL_PYTHON, "stack_mirrors": {"cran": host.mirror_url}}
    run = run_playbook([{**task, "check_mode": True}, task, task], vars=variables)

    assert read_versions(personal_library) == {"dep": "1.0"}
    assert read_versions(host.library) == {"dep": "2.0", "top": "1.0"}
    assert [result["changed"] for result in run.get_results("install")] == [True, True, False]
    assert f"{personal_library}/dep shadows" in run.output


def test_h2o_client_skips_personal_library(tmp_path, host, mirror, personal_library):
    mirror.add("h2o", "3.10.4.2")
    host.install_with_r(["h2o"], personal_library)
    version = "3.46.0.12"
    with zipfile.ZipFile(jar := io.BytesIO(), "w") as classes:
        classes.writestr("water/init/BuildVersion.class", f"\x01\x00\x09{version}")
    (tmp_path / "h2o.tar.gz").write_bytes(build_r_package("h2o", version, {"inst/java/h2o.jar": jar.getvalue()}))
    (installed_jar := tmp_path / version / "h2o.jar").parent.mkdir()
    installed_jar.write_text("unmanaged")
    options = {"version": version, "src": tmp_path / "h2o.tar.gz", "dest": tmp_path, "rscript": host.rscript}
    run = run_playbook([{"name": "install", "gpufleet.stack.h2o_install": options}] * 2, vars=LOCAL_PYTHON)

    assert read_versions(personal_library) == {"h2o": "3.10.4.2"}
    assert read_versions(host.library) == {"h2o": version}
    assert [result["changed"] for result in run.get_results("install")] == [True, False]
    assert f"{personal_library}/h2o shadows" in run.output
    assert installed_jar.with_name("h2o.jar.gpufleet-backup").read_text() == "unmanaged"


def test_library_from_renviron_is_preserved(tmp_path, host, mirror):
    mirror.add("dep", "1.0")
    (tmp_path / "home/mine").mkdir(parents=True)
    (tmp_path / "home/.Renviron").write_text("R_LIBS=~/mine\n")
    host.run_task("dep")
    assert (read_versions(tmp_path / "home/mine"), read_versions(host.library)) == ({}, {"dep": "1.0"})


@in_mount_namespace
def test_read_only_r_uses_personal_library(host, mirror, personal_library):
    run_command("mount", "--bind", "-o", "ro", host.library, host.library)
    mirror.add("dep", "1.0")
    assert host.run_task("dep")["warnings"] == []
    assert read_versions(personal_library) == {"dep": "1.0"}
    assert not host.run_task("dep")["changed"]


def test_kill_during_upgrade(tmp_path, host, mirror):
    mirror.add("pkg", "1.0")
    host.run_task("pkg")
    add_blocking_version(mirror, "pkg", "2.0", pid_file := tmp_path / "pid")
    task = multiprocessing.get_context("fork").Process(target=host.run_task, args=["pkg=2.0"])
    task.start()
    wait_until(pid_file.exists)
    task.kill()
    kill_build(pid_file)

    before = sorted(host.library.rglob("*"))
    assert host.is_pending("pkg=1.0")
    predicted = host.run_task("pkg=2.0", check_mode=True)
    assert sorted(host.library.rglob("*")) == before
    with pytest.raises(StackError, match="does not build"):
        host.run_task("pkg=2.0")
    assert read_versions(host.library) == {"pkg": "1.0"}
    assert "pkg: 1.0\n" in predicted["diff"][0]["before"]
    assert not [*host.library.glob("00LOCK*"), *host.library.glob(".*")]


def test_lock_directory_of_r(tmp_path, host, mirror):
    mirror.add("pkg", "1.0")
    host.install_with_r(["pkg"], host.library)
    add_blocking_version(mirror, "pkg", "2.0", pid_file := tmp_path / "pid")
    (host.library / "00LOCK-unrelated").mkdir()
    argv = [host.prefix / "bin/R", "CMD", "INSTALL", mirror.contrib / "pkg_2.0.tar.gz"]
    with subprocess.Popen(argv, start_new_session=True, env=os.environ | {"TMPDIR": str(tmp_path)}):
        wait_until(pid_file.exists)
        try:
            with pytest.raises(StackError, match="is installing it"):
                host.run_task("pkg")
        finally:
            kill_build(pid_file)

    result = host.run_task("pkg")
    assert (result["changed"], result["packages"]) == (True, {"pkg": "1.0"})
    assert [path.name for path in host.library.glob("00LOCK*")] == ["00LOCK-unrelated"]


def test_linking_to_consumer_is_rebuilt(host, mirror):
    add_provider_and_consumer(mirror, "1.0")
    host.run_task("consumer")
    add_provider_and_consumer(mirror, "2.0")
    assert host.run_task("provider=2.0")["warnings"] == []
    assert host.evaluate("cat(consumer:::get_abi())") == "2"

    add_provider_and_consumer(mirror, "3.0")
    host.install_with_r(["provider"], host.library)
    assert host.is_pending("consumer")
    assert host.run_task("consumer")["changed"]
    assert host.evaluate("cat(consumer:::get_abi())") == "3"
    assert not host.is_pending("consumer")


def test_failed_rebuild_restores_provider(host, mirror):
    mirror.add("provider", "1.0")
    mirror.add(
        "consumer", "1.0", {"R/a.R": "stopifnot(utils::packageVersion('provider') < '2.0')\n"}, LinkingTo="provider"
    )
    host.run_task("consumer")
    mirror.add("provider", "2.0")
    with pytest.raises(StackError, match=r"Cannot install the R package consumer 1\.0"):
        host.run_task("provider=2.0")
    assert read_versions(host.library) == {"consumer": "1.0", "provider": "1.0"}


def test_conflicts_change_nothing(host, mirror):
    for name in ("dep", "R6"):
        mirror.add(name, "1.0")
        mirror.add(name, "2.0")
    mirror.add("top", "1.0", Imports="dep (>= 2.0)")
    host.install_with_r(["top", "R6"], host.library)
    record = {"name": "r-r6", "version": "2.0", "build": "r45_0", "files": ["lib/R/library/R6/DESCRIPTION"]}
    (host.prefix / "conda-meta/r-r6-2.0-r45_0.json").write_text(json.dumps(record))

    with pytest.raises(StackError, match=r"top 1\.0 requires dep >= 2\.0, not 1\.0"):
        host.run_task("dep=1.0")
    with pytest.raises(StackError, match=r"R6=1\.0: the conda package r-r6-2\.0"):
        host.run_task("R6=1.0")
    assert not host.run_task("R6=2.0")["changed"]
    assert read_versions(host.library) == {"top": "1.0", "dep": "2.0", "R6": "2.0"}


def test_repair_keeps_version(host, mirror):
    mirror.add("pkg", "1.0")
    mirror.add("pkg", "2.0")
    assert host.run_task("pkg=1.0", "pkg")["packages"] == {"pkg": "1.0"}
    (host.library / "pkg/Meta/nsInfo.rds").write_text("corrupt")
    result = host.run_task("pkg")
    assert (result["changed"], result["packages"]) == (True, {"pkg": "1.0"})
    assert "modified" in result["warnings"][0]


@pytest.mark.parametrize("directory", ["Archive/pkg", "Archive/pkg/1.6-5", "."])
def test_archive_layouts(host, mirror, directory):
    mirror.add("pkg", "1.6-5")
    mirror.add("pkg", "2.0")
    (mirror.contrib / directory).mkdir(exist_ok=True)
    (mirror.contrib / "Archive/pkg/pkg_1.6-5.tar.gz").rename(mirror.contrib / directory / "pkg_1.6-5.tar.gz")
    assert host.run_task("pkg=1.6.5", check_mode=True)["diff"][0]["after"] == "pkg: 1.6-5\n"


def test_check_mode_stores_no_choice(tmp_path, host, mirror):
    task = {"gpufleet.stack.r_packages": {"rscript": host.rscript, "packages": ["pkg"]}}
    variables = {**LOCAL_PYTHON, "stack_store": tmp_path / "store", "stack_mirrors": {"cran": host.mirror_url}}
    mirror.add("pkg", "1.0")
    assert run_playbook([task], "--check", vars=variables).changed
    assert not [*read_versions(host.library), *host.library.glob(".*")]
    mirror.add("pkg", "2.0")
    assert host.run_task("pkg")["packages"] == {"pkg": "2.0"}


@in_mount_namespace
def test_upgrade_in_image_layer(tmp_path, host, mirror):
    mirror.add("pkg", "1.0")
    host.run_task("pkg")
    mount(tmp_path / "layer")
    for name in ("upper", "work"):
        (tmp_path / "layer" / name).mkdir()
    options = f"lowerdir={host.library},upperdir={tmp_path}/layer/upper,workdir={tmp_path}/layer/work,userxattr"
    run_command("mount", "-t", "overlay", "-o", options, "overlay", host.library)
    mirror.add("pkg", "2.0")
    result = host.run_task("pkg=2.0")
    assert (result["packages"], result["warnings"]) == ({"pkg": "2.0"}, [])


def test_failure_keeps_added_dependencies(host, mirror):
    mirror.add("dep", "1.0")
    mirror.add("top", "1.0", {"R/fail.R": "stop('does not build')\n"}, Imports="dep")
    with pytest.raises(StackError, match="does not build"):
        host.run_task("top")
    assert read_versions(host.library) == {"dep": "1.0"}


@in_mount_namespace
def test_noexec_temp_directory(tmp_path, host, mirror):
    mount(tmp_path / "tmp")
    run_command("mount", "-o", "remount,noexec", tmp_path / "tmp")
    os.environ["TMPDIR"] = tempfile.tempdir = str(tmp_path / "tmp")
    mirror.add("pkg", "1.0", {"configure": "#!/bin/sh\nmkdir R && echo 'answer <- 42' > R/a.R\n"})
    host.run_task("pkg")
    assert host.evaluate("cat(pkg:::answer)") == "42"
