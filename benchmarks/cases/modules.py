"""Each module alone, against a ping. Those that need root and a whole system get a host behind ssh."""

import hashlib
import sys
from pathlib import Path
from typing import Any

from bench import Bench
from lab import powerai
from lab.cran import CranMirror
from lab.projects import create_pep517_project, write_files
from lab.tools import get_tool_prefix
from measure import measure, measure_medians
from rows import Row, Rows

_CUDNN = "#define CUDNN_MAJOR 7\n#define CUDNN_MINOR 6\n#define CUDNN_PATCHLEVEL 5\n"
_BAZEL = '#!/bin/sh\necho "Build label: 6.5.0"\n'
_H2O = {"version": "3.44.0.3", "source": "pypi"}


def each_module() -> Rows:
    with Bench(1, gpu=True) as bench:
        directory = bench.fleet.directory
        variables = {"ansible_python_interpreter": sys.executable, "stack_cache_dir": directory / "cache"}
        variables |= {"stack_store": bench.store}
        variables["stack_mirrors"] = {"conda-forge": bench.mirror.url, "cran": (directory / "cran").as_uri()}
        options = {"vars": variables, "env": {"HOME": directory, "R_LIBS": directory / "library"}}
        for name, arguments in _build_local_tasks(directory).items():
            yield _compare_with_pings(name, {f"gpufleet.stack.{name}": arguments}, **options)

        bench.fleet.set(stack_accept_licenses=["ibm"])
        for name, arguments in _build_system_tasks(directory).items():
            yield _compare_with_pings(name, {f"gpufleet.stack.{name}": arguments}, fleet=bench.fleet)
        service = {"include_role": {"name": "gpufleet.stack.h2o_service"}}
        service["vars"] = {f"h2o_{key}": value for key, value in _H2O.items()}
        yield _compare_with_pings("the role h2o_service", service, fleet=bench.fleet)


def _compare_with_pings(name: str, task: dict[str, Any], **options: Any) -> Row:
    first = measure([task], **options)[0]
    sides = {"stack": [[task] * 5], "check": [[task] * 5, "--check"], "ping": [[{"ansible.builtin.ping": {}}] * 5]}
    costs = measure_medians(3, **{side: lambda args=args: measure(*args, **options)[0] for side, args in sides.items()})
    ratios = [costs[side].seconds / costs["ping"].seconds for side in ("stack", "check")]
    return name, "first {:.1f} s; unchanged {:.2f} pings, with --check {:.2f}".format(first.seconds, *ratios), "1.3"


def _build_system_tasks(directory: Path) -> dict[str, dict[str, Any]]:
    return {
        "nvidia_stack": {"driver": "570.86.15", "cuda": "12.8"},
        "os_packages": {"src": powerai.build_local_repo(directory), "names": ["power-snapml"]},
        "powerai_license": {},
        "powerai_dependencies": {"frameworks": ["snap-ml-local"]},
        "h2o_install": {**_H2O, "dest": "/opt/stack/h2o"},
    }


def _build_local_tasks(directory: Path) -> dict[str, dict[str, Any]]:
    files = {"cudnn/include/cudnn.h": _CUDNN, "cudnn/lib64/libcudnn.so.7.6.5": "", "bazel-6.5.0": _BAZEL}
    files |= {"cuda/include/cuda.h": "", "cuda/lib64/libcudart.so": "", "library/README": ""}
    write_files(directory, files | {"check.sh": """echo '{"summary": "ran"}'"""})
    CranMirror(directory / "cran").add("plain", "1.0")
    env = directory / "env"
    return {
        "gpu_facts": {},
        "gpu_idle": {},
        "gpu_health": {},
        "host_python": {},
        "stack_plan": {},
        "host_report": {},
        "conda_install": {"prefix": directory / "conda"},
        "conda_env": {"prefix": env, "packages": ["python=3.12", "numpy"]},
        "conda_generation": {"prefix": env},
        "stack_store": {},
        "stack_index": {"dest": directory / "index"},
        "conda_export": {"prefix": env, "dest": directory / "env.lock"},
        "stack_verify": {"checks": [{"name": "shell", "script": directory / "check.sh", "prefix": env}]},
        "wheel_build": {
            "src": create_pep517_project(directory / "answer"),
            "python": env / "bin/python",
            "dest": directory / "out",
        },
        "bazel_bootstrap": {
            "version": "6.5.0",
            "src": directory / "bazel-6.5.0",
            "checksum": hashlib.sha256(_BAZEL.encode()).hexdigest(),
            "dest": directory / "bazel",
        },
        "cudnn_symlink": {"src": directory / "cudnn", "cuda_home": directory / "cuda"},
        "r_packages": {"rscript": get_tool_prefix("r-base 4.5.*") / "bin/Rscript", "packages": ["plain"]},
    }
