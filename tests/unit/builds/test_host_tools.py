import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._builds.log import Log, has_native_flag
from ansible_collections.gpufleet.stack.plugins.module_utils._builds.resources import Resources
from ansible_collections.gpufleet.stack.plugins.module_utils._builds.toolchain import get_jdk_version
from lab.projects import write_files


@pytest.fixture
def create_log(tmp_path):
    return lambda text: Log(write_files(tmp_path, {"log": text}) / "log")


@pytest.mark.parametrize(
    "error",
    [
        "kernel.cc:12:3: error: 'x' was not declared in this scope",
        "\x1b[1mkernel.cc:1:10: \x1b[31mfatal error: \x1b[0mcudnn.h: No such file or directory",
        'conv.cu(88): error: identifier "half2" is undefined',
        "nvcc fatal   : Unsupported gpu architecture 'compute_90'",
        "main.o: in function `main': undefined reference to `cblas_sgemm'",
        "CMake Error at cmake/Dependencies.cmake:40 (message):",
        "ERROR: /src/BUILD:3:1: no such package '@nccl//'",
        "ModuleNotFoundError: No module named 'yaml'",
    ],
)
def test_first_error_is_found(create_log, error):
    before = "-- Performing Test HAS_WERROR - Failed\ngcc -Werror=format -c error.c\nerror.c:4:1: warning: unused\n"
    actual = create_log(before + error + "\n" + "noise\n" * 50 + "error: command failed\n").find_error()
    assert actual.splitlines()[0][-20:] == error[-20:]
    assert "command failed" not in actual


def test_unknown_error_shows_tail(create_log):
    assert create_log("".join(f"{number}\n" for number in range(100))).find_error().endswith("98\n99")


@pytest.mark.parametrize(
    ("line", "out_of_memory"),
    [
        ("g++: fatal error: Killed signal terminated program cc1plus", True),
        ("gcc: internal compiler error: Killed (program cc1plus)", True),
        ("ERROR: C++ compilation of rule '//core:ops' failed (Killed): gcc failed", True),
        ("java.lang.OutOfMemoryError: Java heap space", True),
        ("cc1plus: out of memory allocating 65536 bytes", True),
        ("error: 'OutOfMemoryError' is not a member of 'c10'", False),
        ("signal.cc:3:1: warning: unused variable in case SIGKILL:", False),
        ("make: *** [all] Error 2", False),
    ],
)
def test_oom_error_detection(create_log, line, out_of_memory):
    assert create_log(line).has_oom_error() == out_of_memory


def test_progress_shows_latest_counter(create_log):
    assert create_log("==> a\n[1 / 9] one\n[1,204 / 9,000] two\nwarning\n").read_progress() == "[1,204 / 9,000] two"
    assert create_log("[9/9] done\n==> package\ncopying\n").read_progress() == "copying"
    assert create_log("fetching https://me:secret@cache/x\n").read_progress() == "fetching https://cache/x"


def test_native_flag_detection():
    assert has_native_flag("gcc -O2 -mcpu=native -c a.c")
    assert not has_native_flag("--host_copt=-march=native --copt=-mtune=native")


@pytest.mark.parametrize(
    ("cores", "memory", "free", "jobs"),
    [
        (176, 600_000, 600_000, 64),
        (40, 32_768, 32_768, 6),
        (40, 262_144, 20_000, 3),
        (2, 65_536, 65_536, 2),
        (8, 4096, 1000, 1),
    ],
)
def test_job_count(cores, memory, free, jobs):
    assert Resources(cores, memory, free, 0).get_job_count(4608) == jobs


def test_cgroup_limits_resources(tmp_path):
    files = {
        "proc/meminfo": "MemTotal: 67108864 kB\nMemAvailable: 60000000 kB\n",
        "proc/self/cgroup": "0::/job\n",
        "sys/fs/cgroup/job/memory.max": str(4 << 30),
        "sys/fs/cgroup/job/cpu.max": "100000 100000",
    }
    assert Resources.measure(tmp_path / "not/yet", write_files(tmp_path, files))[:3] == (1, 4096, 4096)


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({"bin/javac": "", "release": 'JAVA_VERSION="21.0.2"'}, "21"),
        ({"bin/javac": "", "release": 'JAVA_VERSION="1.8.0_392"'}, "8"),
        ({"bin/javac": "", "jre/bin/java": ""}, "8"),
        ({"bin/java": "", "release": 'JAVA_VERSION="11"'}, None),
    ],
)
def test_jdk_version_from_files(tmp_path, files, version):
    assert get_jdk_version(write_files(tmp_path, files)) == version
