import shutil
from pathlib import Path

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.module_utils._common.process import ProcessResult
from ansible_collections.gpufleet.stack.plugins.module_utils._os_packages import rpm
from lab import run_command

pytestmark = pytest.mark.skipif(not shutil.which("dnf"), reason="needs dnf")

LISTING = """Installed Packages
cuda-drivers.x86_64             440.33.01-1           @cuda
Available Packages
nvidia-driver-latest-dkms.x86_64
                                3:440.33.01-1.el7     cuda
cuda-repo.x86_64                1:9.0-1               cuda
cuda-repo.x86_64                10.2-1                cuda
"""


@pytest.fixture
def calls():
    return []


@pytest.fixture
def yum(monkeypatch, calls):
    """A Yum whose commands reply as yum 3 does on a host with cuda-repo 10.2-1. The real rpm compares versions."""

    real_run = rpm.run

    def run(argv, *env, **_options):
        if "--eval" in argv:
            return real_run(argv, *env)
        if argv[0] == "rpm":
            return ProcessResult(0, f"cuda-repo {argv[-1].stem if '--package' in argv else '10.2-1'}\n", "")
        calls.append(argv[2:])
        return ProcessResult(1, "", "Error: Nothing to do") if "install" in argv else ProcessResult(0, LISTING, "")

    monkeypatch.setattr(rpm, "run", run)
    return rpm.Yum()


def test_installed_file_is_skipped(yum):
    yum.install_file(Path("10.2-1.rpm"))
    with pytest.raises(StackError, match="Nothing to do"):
        yum.install_file(Path("11.0-1.rpm"))


def test_older_file_is_downgrade(yum, calls):
    yum.install_file(Path("10.1-1.rpm"))
    assert calls[-1] == ["downgrade", "10.1-1.rpm"]


def test_wrapped_rows_are_parsed(yum):
    expected = {"cuda-drivers": ["440.33.01-1"], "nvidia-driver-latest-dkms": ["440.33.01-1.el7"], "dkms": []}
    assert yum.list_available(list(expected)) == expected


def test_unhold_keeps_exclusions(yum, calls, tmp_path):
    yum.versionlock_path = tmp_path / "versionlock.list"
    yum.versionlock_path.write_text(
        "\n# Added locks on Monday\n3:nvidia-driver-latest-dkms-440.33.01-1.el7.*\n!0:less-1-1.*\n"
    )
    assert yum.list_held() == {"nvidia-driver-latest-dkms"}
    yum.unhold(["nvidia-driver-latest-dkms", "less"])
    assert calls[-1] == ["versionlock", "delete", "3:nvidia-driver-latest-dkms-440.33.01-1.el7.*"]


def test_higher_epoch_is_upgrade(yum, calls):
    assert yum.list_available(["cuda-repo"]) == {"cuda-repo": ["10.2-1", "9.0-1"]}
    with pytest.raises(StackError, match="Nothing to do"):
        yum.run_transaction({"cuda-repo": "9.0-1"})
    assert calls[-1] == ["install", "cuda-repo-9.0-1"]


def test_versions_follow_rpm_ordering():
    expected = [
        *("1.1.1k-12.el8_9", "1.1.1w-1.el8", "1.2-10", "1.2.1-1", "2.0~rc1-1", "2.0-1.el9", "2.0-1.el9_4"),
        *("2.0^git1-1", "2.0a-1", "2.9-1", "2.10-1", "1:0.9-1"),
    ]
    # dnf's interpreter has librpm's bindings.
    script = """import functools, rpm, sys
split = lambda text: (text.rpartition(":")[0] or "0", *text.rpartition(":")[2].split("-"))
print(*sorted(sys.argv[1:], key=functools.cmp_to_key(lambda a, b: rpm.labelCompare(split(a), split(b)))))"""
    assert run_command("/usr/bin/python3", "-c", script, *sorted(expected)).split() == expected
    assert rpm.sort_versions(expected[::-1] * 2) == expected
