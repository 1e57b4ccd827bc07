"""Variables that make site.yml quick: a real micromamba and Python, and one stub package, from a local channel."""

from .channel import Channel
from .tools import copy_packages

CHECK = """import json, subprocess
print(json.dumps({"summary": "greeter says " + subprocess.check_output("greeter", text=True).strip()}))
"""
VERIFIED = "greeter says 1.0"


def create_small_stack(directory):
    channel = Channel(directory / "channel")
    copy_packages(channel, "micromamba", "python 3.12.*", "pip")
    channel.add("greeter", "1.0", ["python"])
    (directory / "greet.py").write_text(CHECK)
    return {
        "stack_mirrors": {"conda-forge": channel.url},
        "stack_conda": {"distribution": "micromamba"},
        "stack_python": "3.12",
        "stack_packages": ["greeter"],
        "stack_checks": [{"name": "greet", "script": str(directory / "greet.py")}],
    }
