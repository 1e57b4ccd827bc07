"""Small projects with a real C extension, `answer`, one for each way of building a wheel."""

import sys
import tempfile
import textwrap
import zipfile
from pathlib import Path

from . import get_cached_directory, run_command
from .tools import get_tool_prefix

COMPILERS = ["gcc", "g++", "python3-dev", "patch", "ccache", "unzip"]  # for a host's image

EXTENSION = """
#include <Python.h>
#ifndef ANSWER
#define ANSWER 42
#endif
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "answer"};
PyMODINIT_FUNC PyInit_answer(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "value", ANSWER);
    return module;
}
"""

# A PEP 517 backend that needs nothing but a compiler.
BACKEND = """
import json, os, shlex, subprocess, sys, sysconfig, time, zipfile

def build_wheel(directory, settings=None, metadata=None):
    {prelude}
    compiler = [os.environ.get("CC", "gcc"), *shlex.split(os.environ.get("CFLAGS", ""))]
    subprocess.check_call([*compiler, "-fPIC", "-I" + sysconfig.get_paths()["include"], "-c", "answer.c"])
    subprocess.check_call([*compiler, "-shared", "answer.o", "-o", "answer.so"])
    tag = "cp%d%d-cp%d%d-linux_" % (sys.version_info[:2] * 2) + os.uname().machine
    with zipfile.ZipFile("%s/answer-1.0-%s.whl" % (directory, tag), "w") as wheel:
        wheel.write("answer.so")
        wheel.writestr("built_with.json", json.dumps(dict(os.environ, settings=settings)))
        wheel.writestr("answer-1.0.dist-info/METADATA", "Metadata-Version: 2.1\\nName: answer\\nVersion: 1.0\\n")
        wheel.writestr("answer-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: false\\nTag: %s\\n" % tag)
        wheel.writestr("answer-1.0.dist-info/RECORD", "")
    return os.path.basename(wheel.filename)
"""

BAZEL_BUILD = """
genrule(
    name = "wheel",
    srcs = ["answer.c", "backend.py"],
    outs = ["answer-1.0-cp311-cp311-linux_x86_64.whl"],
    cmd = "python3 -Bc 'import backend; backend.build_wheel(\\"$(@D)\\")'",
)
"""

# In place of a release's official binary: `get_bazel_prefix()`, mounted at /opt/bazel, under that release's number.
BAZEL_LAUNCHER = """#!/bin/sh
case " $* " in *" version "*) echo "Build label: {version}"; exit ;; esac
JAVA_HOME=/opt/bazel/lib/jvm LD_LIBRARY_PATH=/opt/bazel/lib exec /opt/bazel/bin/bazel "$@"
"""

# A stub of PyTorch's source: a compiled module, a dependency, and as much of the interface as its check uses.
TORCH = {
    "answer.c": EXTENSION,
    "setup.py": """
import os, shutil, sys, numpy, yaml
from setuptools import Extension, setup
assert (os.environ["USE_CUDA"], os.environ["BLAS"]) == ("0", "OpenBLAS")
assert shutil.which("cmake") == sys.prefix + "/bin/cmake"
setup(name="torch", version=os.environ["PYTORCH_BUILD_VERSION"], packages=["torch"], install_requires=["tabulate"],
      ext_modules=[Extension("answer", ["answer.c"])])
""",
    "torch/autograd.py": "def Variable(tensor): return tensor",
    "torch/__init__.py": """
import answer, numpy, tabulate, torch
__version__ = "mock %d" % answer.value
nn = functional = torch
class Tensor(numpy.ndarray):
    float = cpu = lambda self: self
    data = property(cpu)
    def view(self, *shape): return self.reshape(shape)
def arange(*args): return numpy.arange(*args).view(Tensor)
def ones(*shape): return numpy.ones(shape).view(Tensor)
def relu(tensor): return tensor.clip(0)
def conv2d(image, weights):
    return numpy.array([(image[..., y:y + 3, x:x + 3] * weights).sum() for y in (0, 1) for x in (0, 1)]).view(Tensor)
""",
}


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory


def create_pep517_project(directory, prelude="pass"):
    """`prelude` is Python that runs at the start of each attempt to build."""
    backend = BACKEND.format(prelude=textwrap.indent(textwrap.dedent(prelude), "    ").strip())
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    return write_files(directory, {"answer.c": EXTENSION, "backend.py": backend, "pyproject.toml": system})


def create_setuptools_project(directory):
    setup = "from setuptools import Extension, setup\n"
    setup += "setup(name='answer', version='1.0', ext_modules=[Extension('answer', ['answer.c'])])\n"
    return write_files(directory, {"answer.c": EXTENSION, "setup.py": setup})


def get_bazel_prefix():
    """Return the prefix of a real Bazel. The helpers packed inside it find their libraries only by LD_LIBRARY_PATH."""
    return get_tool_prefix("bazel 6.*")


def create_bazel_project(directory):
    """Bazel would download its C++ and Java rules, which a genrule does not use, so they are given as empty ones."""
    rules = {
        "rules_cc/cc/defs.bzl": "cc_library = native.cc_library\ncc_toolchain = native.cc_toolchain\n",
        "rules_java/java/defs.bzl": "java_runtime = native.java_runtime\n",
    }
    names = [path.partition("/")[0] for path in rules]
    workspace = "".join(f'local_repository(name = "{name}", path = "{name}")\n' for name in names)
    empty = ["rules_cc/WORKSPACE", "rules_cc/cc/BUILD", "rules_java/WORKSPACE", "rules_java/java/BUILD"]
    return write_files(
        create_pep517_project(directory),
        {"WORKSPACE": workspace, "BUILD": BAZEL_BUILD, **rules, **dict.fromkeys(empty, "")},
    )


def get_build_python():
    """Return a Python with pip and the backends of the projects below, so that a build installs nothing."""
    packages = ["pip", "setuptools", "setuptools-scm", "hatchling", "hatch-vcs", "editables"]

    def install(directory):
        uv = (sys.executable, "-m", "uv", "--system-certs")
        run_command(*uv, "venv", "--python", sys.executable, directory)
        run_command(*uv, "pip", "install", "--compile", "-p", directory, *packages)

    return get_cached_directory("build-python", [sys.version, packages], install) / "bin/python"


def create_scm_project(directory, scm_settings=""):
    """Create a project that gets its version and its package data from setuptools-scm."""
    pyproject = f"""
        [build-system]
        requires = ["setuptools", "setuptools-scm"]
        build-backend = "setuptools.build_meta"
        [project]
        name = "demo"
        dynamic = ["version"]
        [tool.setuptools]
        packages = ["demo"]
        [tool.setuptools_scm]
        {scm_settings}
    """
    files = {"pyproject.toml": textwrap.dedent(pyproject), "demo/__init__.py": "", "demo/table.csv": "1,2\n"}
    return write_files(directory, files)


def create_module_project(directory, code="VALUE = 1\n"):
    """Create a project with only a setup.py and the module `demo`."""
    setup = "from setuptools import setup\nsetup(name='demo', version='1.0', py_modules=['demo'])\n"
    return write_files(directory, {"setup.py": setup, "demo.py": code})


def read_wheel(path):
    """Return the wheel's file name, and the content of its files outside .dist-info."""
    with zipfile.ZipFile(path) as wheel:
        return Path(path).name, {name: wheel.read(name) for name in wheel.namelist() if ".dist-info/" not in name}


def build_with_pip(requirement, *options):
    """Return `read_wheel` of what `pip wheel` builds."""
    with tempfile.TemporaryDirectory() as directory:
        pip = (get_build_python(), "-m", "pip", "wheel", "--no-build-isolation", "--no-index", "--no-cache-dir")
        run_command(*pip, "--wheel-dir", directory, *options, requirement)
        return read_wheel(next(Path(directory).iterdir()))
