"""The variables that a build gets from the Python that its wheel is for."""

import shutil

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._builds.python import Python
from lab.projects import write_files


@pytest.mark.parametrize("user_env", [{}, {"CONDA_PREFIX": "/opt/conda", "CFLAGS": "-O0"}], ids=["plain", "in conda"])
def test_conda_environment_is_activated(user_env, tmp_path, monkeypatch):
    write_files(
        tmp_path, {"conda-meta/history": "", "bin/cmake": "", "etc/conda/activate.d/cc.sh": "export CC=conda-cc"}
    )
    (tmp_path / "bin/cmake").chmod(0o755)
    for name, value in user_env.items():
        monkeypatch.setenv(name, value)
    properties = {"executable": tmp_path / "bin/python", "prefix": tmp_path}

    env = Python(properties | dict.fromkeys(("version", "abi", "cc", "path"))).get_environment()

    assert (env.get("CC"), env.get("CFLAGS")) == ("conda-cc", None)
    assert shutil.which("cmake", path=env["PATH"]) == str(tmp_path / "bin/cmake")
