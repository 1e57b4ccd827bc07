import os

import pytest


@pytest.fixture
def root(tmp_path):
    """An empty file system, to fill with `write_file`."""
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def write_file(root):
    def write(name, content=""):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(autouse=True)
def bin_directory(tmp_path, monkeypatch):
    """The only directory in PATH, so that this machine's nvidia-smi and nvcc are not found."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", os.fspath(tmp_path / "bin"))
    return tmp_path / "bin"
