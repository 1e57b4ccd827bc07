import subprocess
import sys
from pathlib import Path

import pytest
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible_collections.gpufleet.stack.plugins.module_utils._common.cache import Cache
from ansible_collections.gpufleet.stack.plugins.module_utils._facts import smi
from ansible_collections.gpufleet.stack.plugins.module_utils._verify import checks
from ansible_collections.gpufleet.stack.plugins.plugin_utils._verify.operation import Verify
from lab import ROOT
from lab.facts import create_facts

PRINT_JSON = 'echo "{\\"summary\\": \\"%s\\", \\"n\\": 1}"'


@pytest.fixture
def verify(tmp_path, monkeypatch):
    def run(script, text=None, facts=None, reboot_required=False, **options):
        monkeypatch.setattr(checks, "inspect_gpus", lambda: facts)
        monkeypatch.setattr(smi, "query_jobs", lambda: facts["jobs"])
        given = {"checks": [{"name": "it", "script": script, "gpu": bool(facts), **options}]}
        (check,) = ArgumentSpecValidator(Verify.argument_spec).validate(given).validated_parameters["checks"]
        check["text"] = text or (ROOT / "roles/verify/files" / script).read_text()
        (result,) = checks.run_checks([check], Cache(str(tmp_path)), reboot_required)
        return result

    return run


@pytest.fixture(scope="module")
def fake_cuda(tmp_path_factory):
    directory = tmp_path_factory.mktemp("lib")
    source = Path(__file__).with_name("fake_cuda.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", directory / "libcuda.so.1", source], check=True)
    for name in ("libcudnn.so.7", "libnccl.so.2"):
        (directory / name).symlink_to("libcuda.so.1")
    return str(directory)


def test_json_line_among_noise(verify):
    result = verify("a.sh", f"echo starting; {PRINT_JSON % 'fine'}; echo 3; echo bye")
    assert (result["status"], result["summary"], result["figures"]) == ("passed", "fine", {"n": 1})


def test_non_finite_metrics_become_null(verify):
    result = verify("a.py", """print('{"summary": "ran", "a": NaN, "b": [-Infinity, 1e999, 0.5]}')""")
    assert result["figures"] == {"a": None, "b": [None, None, 0.5]}


@pytest.mark.parametrize(
    ("text", "options", "summary"),
    [
        ("true", {}, "no line of JSON"),
        (f"{PRINT_JSON % 'fine'}; echo broke >&2; exit 3", {}, "broke"),
        ("sleep 60", {"timeout": 1}, "timed out after 1 seconds"),
        ("read answer", {}, "exit status 1"),
        (PRINT_JSON % "fine", {"prefix": "/no/such/env"}, "no environment at /no/such/env"),
        (PRINT_JSON % "fine", {"source": ["/no/such/file"]}, "/no/such/file"),
    ],
)
def test_failures(verify, text, options, summary):
    result = verify("a.sh", text, **options)
    assert result["status"] == "failed"
    assert summary in result["summary"]


def test_environment_without_python_fails(verify, tmp_path):
    assert verify("a.py", 'print(\'{"summary": "ran"}\')', prefix=str(tmp_path))["status"] == "failed"


def test_activation_sourcing_and_arguments_as_text(verify, tmp_path):
    (tmp_path / "etc/conda/activate.d").mkdir(parents=True)
    (tmp_path / "etc/conda/activate.d/a.sh").write_text("export A=hook")
    (tmp_path / "b b").write_text("echo noise; export B=sourced$#")
    options = {"prefix": str(tmp_path), "source": [str(tmp_path / "b b")], "args": ["$(id); x"], "env": {"C": "c"}}
    assert verify("a.sh", PRINT_JSON % "$A $B $C $1", **options)["summary"] == "hook sourced0 c $(id); x"


def test_activation_script_cannot_skip_check(verify, tmp_path):
    (tmp_path / "etc/conda/activate.d").mkdir(parents=True)
    (tmp_path / "etc/conda/activate.d/a.sh").write_text(PRINT_JSON % "hook" + "\nexit 0")
    assert verify("a.sh", "exit 1", prefix=str(tmp_path))["status"] == "failed"


def test_busy_gpus_are_excluded(verify):
    facts = create_facts(gpus=["A100"] * 3, driver="580.65.06")
    facts["jobs"] = [{"uuid": "GPU-1", "name": "python"}, {"uuid": "GPU-0", "name": "/bin/nvidia-cuda-mps-server"}]
    assert verify("a.sh", PRINT_JSON % "$CUDA_VISIBLE_DEVICES", facts)["summary"].startswith("GPU-0,GPU-2 (1 of 3")
    facts["jobs"] = [{"uuid": f"GPU-{index}", "name": None} for index in range(3)]
    assert verify("a.sh", "exit 1", facts)["status"] == "skipped"


def test_unhealthy_gpu_fails(verify):
    facts = create_facts(gpus=["A100"], driver="580.65.06")
    facts["devices"][0]["problem"] = "it has fallen off the bus"
    assert verify("a.sh", PRINT_JSON % "", facts)["summary"] == "GPU 0000:01:00.0: it has fallen off the bus"
    facts["driver"]["state"] = "mismatch"
    result = verify("a.sh", PRINT_JSON % "", facts)
    assert (result["status"], "Reboot" in result["summary"]) == ("failed", True)
    assert verify("a.sh", PRINT_JSON % "", facts, reboot_required=True)["status"] == "pending"


def test_kernel_runs_on_each_gpu(verify, fake_cuda):
    assert verify("gpu_kernel.py", env={"LD_LIBRARY_PATH": fake_cuda})["figures"] == {"gpus": ["Fake", "Fake"]}
    result = verify("gpu_kernel.py", env={"LD_LIBRARY_PATH": fake_cuda, "BAD_GPU": "1"})
    assert result["summary"] == "exit status 1\nGPU 1: 1 of 65536 results are wrong"


@pytest.mark.parametrize(
    ("args", "status", "summary"),
    [
        ("cudnn 7.4 cpu", "passed", "cuDNN 7.4.2 loaded"),
        ("nccl any cpu", "passed", "NCCL 2.21.5 loaded"),
        ("cudnn 7.6 cpu", "failed", "cuDNN 7.4.2 was loaded, but the plan has 7.6"),
        ("cudnn 5 cpu", "failed", "libcudnn.so.5 does not load"),
        ("cudnn 7 gpu", "failed", "cudnnCreate failed"),
    ],
)
def test_libraries(verify, fake_cuda, args, status, summary):
    result = verify("cuda_library.py", args=[*args.split(), fake_cuda])
    assert result["status"] == status
    assert summary in result["summary"]


def test_nccl_without_version(verify, tmp_path):
    source = Path(__file__).with_name("fake_cuda.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-DOLD_NCCL", "-o", tmp_path / "libnccl.so.2", source], check=True)
    results = [verify("cuda_library.py", args=["nccl", expected, "cpu", str(tmp_path)]) for expected in ("2.2", "2.18")]
    assert [result["status"] for result in results] == ["passed", "failed"]


def test_driver_cuda_version(fake_cuda):
    script = (
        "from ansible_collections.gpufleet.stack.plugins.module_utils._common.platform import *; "
        "print(get_platform()['cuda'])"
    )
    env = {"LD_LIBRARY_PATH": fake_cuda, "PYTHONPATH": str(ROOT / "collections")}
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True) == "12.4\n"
