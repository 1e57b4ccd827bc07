"""A linux-ppc64le channel. Its Python is Debian's real ppc64le executable; its micromamba is this machine's."""

from pathlib import Path

from lab.channel import Channel
from lab.tools import get_tool_prefix


def prepare(fleet):
    channel = Channel(fleet.directory / "channel", "linux-ppc64le")
    channel.add(
        "micromamba", "2.0", files={"bin/micromamba": (get_tool_prefix("micromamba") / "bin/micromamba").read_bytes()}
    )

    fleet.hosts["power"].get("/usr/bin/python3.11", fleet.directory / "python")
    channel.add("python", "3.11.2", ["__glibc >=2.36"], {"bin/python": (fleet.directory / "python").read_bytes()})
    channel.add("python", "3.11.8", ["__glibc >=3"])  # newer, but not for this host
    channel.add("python", "3.11.9", subdir="linux-64")  # newer, but for the controller's architecture

    fleet.set(
        stack_mirrors={"conda-forge": fleet.serve(channel.directory).url},
        stack_conda={"distribution": "micromamba"},
        stack_python="3.11",
        stack_packages=[],
        stack_checks=[{"name": "machine", "script": Path(__file__).with_name("machine.py")}],
    )
