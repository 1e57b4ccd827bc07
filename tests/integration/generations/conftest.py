import pytest
from lab.environment import LocalEnvironment, get_python_channel


@pytest.fixture
def env(tmp_path):
    return LocalEnvironment(tmp_path)


@pytest.fixture
def python_env(tmp_path):
    return LocalEnvironment(tmp_path, get_python_channel())
