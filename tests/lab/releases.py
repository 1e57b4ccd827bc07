"""The smallest stack that site.yml can install, in releases: `app` 1, 2 and 4 work, and 3 installs but cannot run."""

import shutil

from .channel import Channel
from .conda import get_tiny_channel

CHECK = 'version=$(app) || exit; echo "{\\"summary\\": \\"app $version\\"}"\n'


def create_releases(directory):
    """Create the channel in `directory`/channel, and return the variables of release 1."""
    channel = Channel(shutil.copytree(get_tiny_channel(), directory / "channel"))
    channel.add("app", "3.0", ["lib 2.*"], files={"bin/app": "#!/bin/sh\necho 'illegal instruction' >&2; exit 132\n"})
    channel.add("app", "4.0", ["lib 2.*"])
    (directory / "app.sh").write_text(CHECK)
    return {
        "stack_mirrors": {"conda-forge": channel.url},
        "stack_conda": {"distribution": "micromamba"},
        "stack_python": "none",
        "stack_checks": [{"name": "app", "script": str(directory / "app.sh")}],
        **select_release(1),
    }


def select_release(number, *other_specs):
    return {"stack_packages": [f"app={number}", *other_specs]}


def get_states(run):
    """Return each host's last state in a run of upgrade.yml or rollback.yml, sorted by host."""
    states = {
        host: result["stack_outcome"]["state"] for host, _task, result in run.records if "stack_outcome" in result
    }
    return dict(sorted(states.items()))
