"""The host and the variables with which release 0.1.0 wrote tests/fixtures/release_0_1_0."""

import yaml

from . import ROOT
from .tools import get_tool_prefix

FIXTURES = ROOT / "tests/fixtures/release_0_1_0"
VARIABLES = yaml.safe_load((FIXTURES / "variables.yml").read_text())
WHEEL_BUILD_TASK = {
    "name": "build",
    "gpufleet.stack.wheel_build": {"src": FIXTURES / "project", "python": "/opt/python/bin/python3.12"},
}


def add_host(fleet, git_mirror):
    """Start the host `gpu1`, and set the fixtures' variables with the directory `git_mirror` as the git server.

    The container fixes what store keys take from a host: Debian 12's glibc, Python 3.12, no compiler and no GPU.
    """
    volumes = [
        f"{get_tool_prefix('python 3.12.*')}:/opt/python:ro",
        f"{get_tool_prefix('micromamba')}:/opt/micromamba:ro",
    ]
    mirrors = VARIABLES["stack_mirrors"] | {"https://git.example.org": git_mirror.as_uri()}
    fleet.set(**VARIABLES | {"stack_mirrors": mirrors})
    return fleet.add("gpu1", user="user", suite="bookworm", volumes=volumes)
